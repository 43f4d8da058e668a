"""Hides the machine's editable install of a package under test, whose import hook would outrank the wheel.

It lies beside the installed wheels as `sitecustomize`, so it runs at each start of Python, after the `.pth` files.
"""

import sys
from importlib import metadata
from pathlib import Path


def hide(install: metadata.Distribution) -> None:
    modules = set()
    for file in install.files or ():
        if file.suffix == ".py":
            modules.add(file.stem)
        elif file.suffix == ".pth":
            folders = file.read_text().splitlines()
            sys.path[:] = [folder for folder in sys.path if folder not in folders]
    sys.meta_path[:] = [finder for finder in sys.meta_path if finder.__module__ not in modules]


def main() -> None:
    site = str(Path(__file__).parent)
    for wheel in metadata.distributions(path=[site]):
        for install in list(metadata.distributions(name=wheel.metadata["Name"])):
            if '"editable"' in (install.read_text("direct_url.json") or ""):
                hide(install)


if __name__ == "sitecustomize":
    main()
