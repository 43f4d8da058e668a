"""Makes Python import the wheels under test, rather than a copy of them in the sources or an editable install.

pipeline/steps/shadowing.py copies this file into the folder of the installed wheels, as sitecustomize.py. Python
imports that module at every start, after it has processed the `.pth` files. sitecustomize.json, beside it, has:

    from_wheels        the top-level modules to import from the wheels
    installed_already  the environment's packages that have the same name as one of the wheels
"""

from __future__ import annotations

import importlib.util
import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

WHEELS_FOLDER = os.path.dirname(__file__)


class WheelFinder:
    """An import hook that loads the named top-level modules from the wheels, regardless of the order of `sys.path`."""

    def __init__(self, names: list[str]) -> None:
        self.names = names

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.names:
            return None
        spec = PathFinder.find_spec(name, [WHEELS_FOLDER])
        # A namespace package has no origin, and is left to the normal import: other distributions may add to it.
        if spec and spec.origin:
            return spec
        return None


def hide_editable_install(distribution: str) -> None:
    """Undo what an editable install has added to `sys.path` and to the import hooks."""
    from importlib import metadata

    for install in list(metadata.distributions(name=distribution)):
        # pip records an editable install in direct_url.json (PEP 610).
        if '"editable"' not in (install.read_text("direct_url.json") or ""):
            continue
        # An editable install consists of modules that register import hooks, and .pth files that extend sys.path.
        hook_modules = set()
        for file in install.files or ():
            if file.suffix == ".py":
                hook_modules.add(file.stem)
            elif file.suffix == ".pth":
                added_folders = file.read_text().splitlines()
                sys.path[:] = [folder for folder in sys.path if folder not in added_folders]
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder.__module__ not in hook_modules]


def run_shadowed_sitecustomize() -> None:
    """Run the environment's own sitecustomize, if it has one, because this file shadows it."""
    other_folders = [folder for folder in sys.path if folder != WHEELS_FOLDER]
    spec = PathFinder.find_spec("sitecustomize", other_folders)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def main() -> None:
    with open(os.path.join(WHEELS_FOLDER, "sitecustomize.json"), encoding="utf-8") as file:
        config = json.load(file)
    for distribution in config["installed_already"]:
        hide_editable_install(distribution)
    sys.meta_path.insert(0, WheelFinder(config["from_wheels"]))
    run_shadowed_sitecustomize()


if __name__ == "sitecustomize":
    main()
