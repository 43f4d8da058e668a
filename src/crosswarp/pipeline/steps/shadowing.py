"""Keeps a check from testing the source tree in place of the wheel.

Python prefers a package in the sources to the installed one in many ways: `python -m`, pytest's rootdir, `pythonpath`,
a test's own `sys.path.insert`. Rather than stop each, we make the sources' copy of a package hold what the wheel holds.
Then it doesn't matter which one is imported.
"""

import os
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from crosswarp.inside import SCRIPTS
from crosswarp.matrix.model import Step
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import Environment
from crosswarp.sources.snapshot import Snapshot
from crosswarp.words import some

_USUAL_ROOTS = (PurePosixPath(), PurePosixPath("src"))
_TEST_FOLDERS = {"tests", "test"}
_TEST_FILES = ("test_*.py", "test.py", "tests.py", "*_test.py", "*_tests.py", "conftest.py")
_IMPORT = re.compile(rb"^[ \t]*(?:from|import)[ \t]+(\w+)", re.MULTILINE)


def job_files(
    snapshot: Snapshot, step: Step, build: Mapping[str, Path], environment: Environment, log: Log
) -> dict[str, Path]:
    """List the files of a step's job: its inputs, and `build`, which has the installed wheels under `site/`."""
    files = {**snapshot.files(step), **build}
    site = _below("site/", build)
    if not site:
        return files
    history = snapshot.history(step)
    project = "src/" + os.fsdecode(history.prefix if history else b"")
    sources = _below(project, files)
    kept = _as_installed(sources, site, step)
    left_out = sorted(sources.keys() - kept.keys())
    if left_out:
        log.say(f"crosswarp: not in the wheel, and so not in this copy of its package: {some(left_out, 10)}")
    for name in left_out:
        del files[project + name]
    for name, path in kept.items():
        files[project + name] = path
    if _is_installed_already(site, environment):
        files.setdefault("site/sitecustomize.py", SCRIPTS / "hide_editable.py")
    return files


def _is_installed_already(site: Iterable[str], environment: Environment) -> bool:
    """Tell whether the environment has a package of the same name as one of the wheels."""
    from packaging.utils import canonicalize_name

    wheels = {canonicalize_name(name.partition("-")[0]) for name in site if name.endswith(".dist-info/METADATA")}
    return any(canonicalize_name(name) in wheels for name in environment.packages)


def _below(folder: str, files: Mapping[str, Path]) -> dict[str, Path]:
    return {name.removeprefix(folder): path for name, path in files.items() if name.startswith(folder)}


def _as_installed(sources: Mapping[str, Path], site: Mapping[str, Path], step: Step) -> dict[str, Path]:
    """Replace each package in `sources` by its installed form in `site`."""
    installed = {PurePosixPath(name): path for name, path in site.items()}
    names = {PurePosixPath(name) for name in sources}
    files = dict(sources)
    for root, module in _shadows(names, installed):
        for name in _files_of(root / module, names):
            inner = name.relative_to(root)
            if inner not in installed and not _is_test(inner) and not _is_named(name, root / module, step):
                files.pop(str(name), None)
        for inner in _files_of(PurePosixPath(module), installed):
            # The wheel has real files where the sources may have a link to a folder.
            for parent in inner.parents:
                files.pop(str(root / parent), None)
            files[str(root / inner)] = installed[inner]
    return files


def _files_of(module: PurePosixPath, names: Iterable[PurePosixPath]) -> list[PurePosixPath]:
    """List the files of a package, or the one file of a plain module."""
    depth = len(module.parts)
    plain = module.with_name(f"{module.name}.py")
    return [name for name in names if name.parts[:depth] == module.parts or name == plain]


def _shadows(names: set[PurePosixPath], installed: Mapping[PurePosixPath, Path]) -> list[tuple[PurePosixPath, str]]:
    """Find the sources' own copies of what the wheels provide or need, each as its folder and its name."""
    provided = _provided_modules(installed)
    found = []
    candidates = []
    for root in sorted(_import_roots(names, installed)):
        for module in sorted(_modules_in(root, names, installed)):
            if module in provided:
                found.append((root, module))
            elif not _is_test(PurePosixPath(module, f"{module}.py")):
                candidates.append((root, module))
    # A wheel may also have forgotten a whole module that its own code imports.
    if candidates:
        imported = _imported_modules(installed)
        found += [(root, module) for root, module in candidates if module in imported]
    return found


def _import_roots(names: set[PurePosixPath], installed: Mapping[PurePosixPath, Path]) -> set[PurePosixPath]:
    """Find the folders from which a package of the wheels could be imported."""
    roots = set(_USUAL_ROOTS)
    packaged = {inner.parts for inner in installed if inner.suffix == ".py" and len(inner.parts) > 1}
    for name in names:
        for depth in range(1, len(name.parts) - 1):
            if name.parts[depth:] in packaged:
                roots.add(PurePosixPath(*name.parts[:depth]))
    usable = {PurePosixPath()}
    for root in roots:
        is_package = root / "__init__.py" in names
        if not is_package and _TEST_FOLDERS.isdisjoint(root.parts):
            usable.add(root)
    return usable


def _modules_in(root: PurePosixPath, names: set[PurePosixPath], installed: Mapping[PurePosixPath, Path]) -> set[str]:
    """List what `import` would find in a folder of the sources."""
    modules = set()
    for name in names:
        if name.suffix != ".py" or name.parts[: len(root.parts)] != root.parts:
            continue
        inner = name.relative_to(root)
        if len(inner.parts) == 1:
            modules.add(inner.stem)
        elif inner.parts[1] == "__init__.py" or inner in installed:  # the second is a namespace package
            modules.add(inner.parts[0])
    return modules


def _provided_modules(installed: Iterable[PurePosixPath]) -> set[str]:
    """List the wheels' top-level names, and their own names: a wheel may have left out the package that it is for."""
    provided = set()
    for inner in installed:
        top = inner.parts[0]
        if top.endswith(".dist-info"):
            provided.add(top.partition("-")[0])
        elif inner.suffix in (".py", ".so"):
            provided.add(top.partition(".")[0])
    return provided - _TEST_FOLDERS


def _imported_modules(installed: Mapping[PurePosixPath, Path]) -> set[str]:
    imported: set[str] = set()
    for inner, path in installed.items():
        if inner.suffix == ".py" and not _is_test(inner):
            imported.update(name.decode() for name in _IMPORT.findall(path.read_bytes()))
    return imported


def _is_test(name: PurePosixPath) -> bool:
    """Tests that lie inside a package stay, as most wheels leave them out on purpose."""
    if not _TEST_FOLDERS.isdisjoint(name.parts[:-1]):
        return True
    return any(fnmatchcase(name.name, pattern) for pattern in _TEST_FILES)


def _is_named(name: PurePosixPath, package: PurePosixPath, step: Step) -> bool:
    """Tell whether the check asks for this file itself, rather than for the package around it."""
    if package in name.parents and str(name) in step.run:
        return True
    for place in (name, *name.parents):
        if package in place.parents and str(place) in (step.inputs or ()):
            return True
    return False
