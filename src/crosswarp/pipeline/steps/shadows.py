"""Finds *shadows*: modules in a project's sources that could make a broken wheel pass its tests.

A shadow is either the source copy of a module in the wheel, which Python may import instead, or a module that the
wheel imports but forgot to ship. `shadowing` deals with them.
"""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

import msgspec

Files = Mapping[PurePosixPath, Path]
"""A tree of files: each one's path in the tree, and where its content is."""

_PROJECT_ROOT = PurePosixPath()
_TEST_FOLDERS = {"tests", "test"}
_TEST_FILES = ("test_*.py", "test.py", "tests.py", "*_test.py", "*_tests.py")
# `def test_sum(`, `class TestSum`, or a subclass of unittest's `TestCase`.
_DEFINES_TEST = re.compile(rb"\bdef test|\bclass Test|TestCase\b")


class Shadow(msgspec.Struct, frozen=True):
    """A package or module in the sources."""

    root: PurePosixPath
    """The folder from which it can be imported, such as `src`."""
    name: str
    files: list[PurePosixPath]

    @property
    def path(self) -> PurePosixPath:
        return self.root / self.name


def find_shadows(sources: Files, installed: Files, other_packages: Collection[str]) -> list[Shadow]:
    """Find the sources' own copies of what the `installed` wheels provide or import."""
    provided_names = _provided_names(installed)
    shadows = []
    unshipped_modules = []
    for root in _import_roots(sources, installed):
        for module in _modules_in(root, sources):
            if module.name in provided_names and _is_copy_of_wheel(module, installed):
                shadows.append(module)
            elif _may_be_missing_from_wheel(module, other_packages):
                unshipped_modules.append(module)

    # A wheel may also have forgotten a whole module that its own code imports.
    imported_names = _imported_by_wheels({module.name for module in unshipped_modules}, installed)
    for module in unshipped_modules:
        if module.name in imported_names:
            code = [name for name in module.files if name.suffix == ".py"]
            shadows.append(Shadow(module.root, module.name, code))
    return shadows


def is_test(name: PurePosixPath, content: Path) -> bool:
    """Tell whether a file of a package belongs to its tests, which most wheels leave out on purpose."""
    if name.name == "conftest.py" or not _TEST_FOLDERS.isdisjoint(name.parts[:-1]):
        return True
    if not any(fnmatchcase(name.name, pattern) for pattern in _TEST_FILES):
        return False
    # A `test_utils.py` with no test in it is part of the package.
    return content.is_file() and bool(_DEFINES_TEST.search(content.read_bytes()))


def _provided_names(installed: Files) -> set[str]:
    """List the wheels' top-level modules, and their distribution names, in case a wheel forgot its main package."""
    provided_names = set()
    for name in installed:
        top = name.parts[0]
        if top.endswith(".dist-info"):
            provided_names.add(top.partition("-")[0])
        elif name.suffix in (".py", ".so"):
            provided_names.add(top.partition(".")[0])
    return provided_names - _TEST_FOLDERS


def _import_roots(sources: Files, installed: Files) -> list[PurePosixPath]:
    """Find the folders from which a package of the wheels could be imported."""
    # If the wheel has `pkg/ops.py` and the sources `lib/python/pkg/ops.py`, then `lib/python` is such a folder.
    packaged = {name.parts for name in installed if name.suffix == ".py" and len(name.parts) > 1}
    candidates = {PurePosixPath("src")}
    for name in sources:
        for depth in range(1, len(name.parts) - 1):
            if name.parts[depth:] in packaged:
                candidates.add(PurePosixPath(*name.parts[:depth]))

    roots = [_PROJECT_ROOT]
    for folder in sorted(candidates):
        is_package = folder / "__init__.py" in sources
        if not is_package and _TEST_FOLDERS.isdisjoint(folder.parts):
            roots.append(folder)
    return roots


def _modules_in(root: PurePosixPath, sources: Files) -> list[Shadow]:
    """List what `import` could find in a folder: each Python file, and each folder with Python files in it."""
    depth = len(root.parts)
    files = defaultdict(list)
    for name in sources:
        if name.parts[:depth] == root.parts and len(name.parts) > depth:
            files[name.parts[depth].removesuffix(".py")].append(name)
    modules = []
    for module, names in files.items():
        if any(name.suffix == ".py" for name in names):
            modules.append(Shadow(root, module, names))
    return modules


def _is_namespace(module: Shadow) -> bool:
    """Tell whether it is a namespace package (no `__init__.py`). Python prefers any regular package of that name."""
    return module.path / "__init__.py" not in module.files and module.root / f"{module.name}.py" not in module.files


def _is_copy_of_wheel(module: Shadow, installed: Files) -> bool:
    """Tell whether a module named like a wheel's is its source. A folder with no `__init__.py` must share a file."""
    if not _is_namespace(module):
        return True
    return any(name.suffix == ".py" and name.relative_to(module.root) in installed for name in module.files)


def _may_be_missing_from_wheel(module: Shadow, other_packages: Collection[str]) -> bool:
    if module.name in _TEST_FOLDERS or module.name == "conftest":
        return False
    # A plain folder such as `triton/` is not what `import triton` finds, if that package is installed.
    is_other_package = module.name in other_packages or module.name in sys.stdlib_module_names
    return not (is_other_package and _is_namespace(module))


def _imported_by_wheels(names: set[str], installed: Files) -> set[str]:
    """Pick those of the top-level `names` that the wheels' code imports."""
    if not names:
        return set()
    alternatives = "|".join(map(re.escape, names))
    # Parsing is slow, so it is done only where a line with `import` on it has one of the names.
    import_pattern = re.compile(rf"\b(?:from|import)\b.*\b(?:{alternatives})\b".encode(errors="replace"))
    imported_names: set[str] = set()
    for name, path in installed.items():
        if name.suffix == ".py" and not is_test(name, path):
            code = path.read_bytes()
            if import_pattern.search(code):
                imported_names |= _imports(code)
    return imported_names & names


def _imports(code: bytes) -> set[str]:
    """List the top-level modules that Python code imports by their absolute name."""
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError, RecursionError):  # written for another Python version, or a template
        return set()
    modules = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules.append(node.module)
    return {module.partition(".")[0] for module in modules}
