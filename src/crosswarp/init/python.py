"""What setup.py and pyproject.toml say."""

import ast
import sys
import tomllib
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from crosswarp.errors import UsageError

# Only these: guessing a package from any import's name could install a stranger's.
_IMPORTED = ("torch", "numpy", "packaging", "psutil", "pybind11", "nanobind", "Cython", "setuptools_scm", "wheel")


class _BuildSystem(msgspec.Struct):
    requires: list[str] = []


class _Metadata(msgspec.Struct, rename="kebab"):
    dependencies: list[str] = []
    requires_python: str = ""


class _Pyproject(msgspec.Struct, rename="kebab"):
    build_system: _BuildSystem = msgspec.field(default_factory=_BuildSystem)
    project: _Metadata = msgspec.field(default_factory=_Metadata)


class Package(msgspec.Struct, frozen=True):
    build_requires: tuple[str, ...]
    dependencies: tuple[str, ...]
    python: str
    """The versions that it installs on."""
    extensions: tuple[str, ...]
    """The modules that setup.py names outright."""

    def builds_with(self, *names: str) -> bool:
        return any(name_of(item) in names for item in self.build_requires)


def name_of(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def read_package(folder: Path) -> Package:
    toml, script = _pyproject(folder / "pyproject.toml"), _script(folder / "setup.py")
    declared = toml.build_system.requires or ["setuptools"]
    imported = {name.partition(".")[0] for name in _imports(script)}
    build = [*declared, *_keyword(script, "setup_requires"), *(name for name in _IMPORTED if name in imported)]
    calls = (node for node in ast.walk(script) if isinstance(node, ast.Call))
    names = (
        _literal(script, argument)
        for call in calls
        if getattr(call.func, "attr", getattr(call.func, "id", "")).endswith("Extension")
        for argument in (*call.args[:1], *(item.value for item in call.keywords if item.arg == "name"))
    )
    modules = (name for name in names if isinstance(name, str) and all(map(str.isidentifier, name.split("."))))
    return Package(
        _distinct(build),
        _distinct([*toml.project.dependencies, *_keyword(script, "install_requires")]),
        toml.project.requires_python or "".join(_keyword(script, "python_requires")),
        tuple(dict.fromkeys(modules)),
    )


def _pyproject(path: Path) -> _Pyproject:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
        return msgspec.convert(tomllib.loads(text), _Pyproject)
    except ValueError as error:
        raise UsageError(f"can't read {path}: {error}") from None


def _script(path: Path) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(path.read_bytes() if path.is_file() else b"")
    except (SyntaxError, ValueError, RecursionError) as error:
        raise UsageError(f"Python {sys.version_info[0]}.{sys.version_info[1]} can't read {path}: {error}") from None


def _imports(script: ast.Module) -> Iterator[str]:
    """Within a function, an import of torch may be for another platform: only its extension builder counts there."""
    functions = (node for node in ast.walk(script) if isinstance(node, ast.FunctionDef))
    inner = {node for function in functions for node in ast.walk(function)}
    for node in ast.walk(script):
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (start + alias.name for alias in node.names)
            yield from (n for n in names if node not in inner or not n.startswith("torch") or "cpp_extension" in n)


def _literal(script: ast.Module, node: ast.expr) -> Any:
    """Its value, if that is written out here or in an assignment at the top level."""
    if isinstance(node, ast.Name):
        assigned = (item for item in script.body if isinstance(item, ast.Assign))
        name = node.id
        node = next((item.value for item in assigned if getattr(item.targets[0], "id", None) == name), node)
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return None


def _keyword(script: ast.Module, name: str) -> list[str]:
    values = (_literal(script, n.value) for n in ast.walk(script) if isinstance(n, ast.keyword) and n.arg == name)
    items = (item for value in values for item in (value if isinstance(value, list | tuple) else [value]))
    return [item for item in items if isinstance(item, str)]


def _distinct(texts: list[str]) -> tuple[str, ...]:
    """The first for each package and marker."""
    found: dict[tuple[str, str], str] = {}
    for text in texts:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            raise UsageError(f"the project requires {text!r}, which is not a Python requirement") from None
        found.setdefault((name_of(text), str(requirement.marker)), str(requirement))
    return tuple(found.values())
