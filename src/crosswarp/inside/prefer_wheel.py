"""Makes Python import the wheels under test, rather than a copy of them in the sources or an editable install.

It lies beside the installed wheels as `sitecustomize`, so it runs at each start of Python, after the `.pth` files.
pipeline/steps/shadowing.py puts it there, with a file that lists the packages to take from the wheels.
"""

from __future__ import annotations

import importlib.util
import json
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

SITE = os.path.dirname(__file__)


class WheelFinder:
    """Finds some top-level modules in the wheels, whatever comes before those on `sys.path`."""

    def __init__(self, names: list[str]) -> None:
        self.names = names

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in self.names:
            return None
        spec = PathFinder.find_spec(name, [SITE])
        # A namespace package has no origin, and other distributions may hold parts of it.
        if spec and spec.origin:
            return spec
        return None


def hide_editable_install(distribution: str) -> None:
    """Undo what an editable install has added to `sys.path` and to the import hooks."""
    from importlib import metadata

    for install in list(metadata.distributions(name=distribution)):
        if '"editable"' not in (install.read_text("direct_url.json") or ""):
            continue
        hook_modules = set()
        for file in install.files or ():
            if file.suffix == ".py":
                hook_modules.add(file.stem)
            elif file.suffix == ".pth":
                added = file.read_text().splitlines()
                sys.path[:] = [folder for folder in sys.path if folder not in added]
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder.__module__ not in hook_modules]


def run_the_environments_own_sitecustomize() -> None:
    others = [folder for folder in sys.path if folder != SITE]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def main() -> None:
    with open(os.path.join(SITE, "sitecustomize.json"), encoding="utf-8") as file:
        wanted = json.load(file)
    for distribution in wanted["installed_already"]:
        hide_editable_install(distribution)
    sys.meta_path.insert(0, WheelFinder(wanted["from_wheels"]))
    run_the_environments_own_sitecustomize()


if __name__ == "sitecustomize":
    main()
