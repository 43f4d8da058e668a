"""Tells from a file's name whether it may say how the sources are compiled.

`src/CMakeLists.txt` is `CMAKE`, `ci/test.sh` is `HELPER`, and `kernel.cu` is no script. This is the only list of such
names. Each module that reads scripts picks the kinds that it understands.
"""

import fnmatch
import re
from enum import Enum, auto
from functools import cache


class ScriptKind(Enum):
    """What sort of build script a file is."""

    CMAKE = auto()
    MAKE = auto()
    PACKAGING = auto()
    """What pip reads: setup.py, pyproject.toml and setup.cfg."""
    OTHER_BUILD = auto()
    """A file of another build system, such as Meson or Bazel."""
    HELPER = auto()
    """Something that runs or prepares a build, such as a shell script or a Dockerfile."""
    TEMPLATE = auto()
    """A file from which the build writes a script or a header."""
    PYTHON = auto()
    """Any other Python. It rarely concerns the build, but it may compile at run time."""
    SETTINGS = auto()
    """Any other YAML, TOML or INI file, such as a CI workflow."""


BUILD_SYSTEMS = frozenset({ScriptKind.CMAKE, ScriptKind.MAKE, ScriptKind.PACKAGING, ScriptKind.OTHER_BUILD})
"""The kinds that a build tool reads by itself."""

CMAKE_ENDINGS = ("CMakeLists.txt", ".cmake", ".cmake.in")
"""How the names of files in the CMake language end."""

# A lower-cased name is tried against `_GLOBS`, `_EXTENSIONS` and `_HELPER_WORDS` in turn, and the first match wins. In
# the first two, each value is a list separated by whitespace.
_GLOBS = {
    ScriptKind.CMAKE: " ".join(f"*{ending.lower()}" for ending in CMAKE_ENDINGS),
    ScriptKind.MAKE: "*makefile* makevars* make.* *.mk.in *.mak.in",
    ScriptKind.PACKAGING: "setup.py pyproject.toml setup.cfg",
    ScriptKind.OTHER_BUILD: """
        cmake*.txt cmake*.json *presets.json *meson.build meson.options meson_options.txt build sconstruct* sconscript*
        justfile* taskfile.yml taskfile.yaml configure xmake.lua premake5.lua cargo.toml build.rs package.json
        *.ninja.in *.bazel.in *.bzl.in
    """,
    ScriptKind.HELPER: "setup*.py *build*.py dockerfile* *compile_flags.txt",
}
_EXTENSIONS = {
    ScriptKind.MAKE: "mk mak make am",
    ScriptKind.OTHER_BUILD: "meson bzl bazel bazelrc build ac ninja gn gni gyp pro props vcxproj",
    ScriptKind.HELPER: "sh bash bat cmd ps1 env nix",
    ScriptKind.TEMPLATE: "in tmpl tpl template j2 jinja",
    ScriptKind.PYTHON: "py",
    ScriptKind.SETTINGS: "yaml yml toml cfg",
}
# A file with no extension is a helper if its name holds one of these, as `build-wheels` does.
_HELPER_WORDS = ("build", "compile", "configure", "cmake", "makevars", "dockerfile", "justfile", "scons")


def script_kind(path: str) -> ScriptKind | None:
    """Tell what sort of build script a file is, or None if it is no script."""
    name = path.rpartition("/")[2].lower()
    match = _globs_regex().match(name)
    if match and match.lastgroup:
        return ScriptKind[match.lastgroup]
    if "." in name:
        extension = name.rpartition(".")[2]
        return _kinds_by_extension().get(extension)
    if any(word in name for word in _HELPER_WORDS):
        return ScriptKind.HELPER
    return None


@cache
def _globs_regex() -> re.Pattern[str]:
    """Join all globs into one regex with a named group for each kind, since it runs on every file of a project."""
    groups = []
    for kind, globs in _GLOBS.items():
        alternatives = "|".join(fnmatch.translate(glob) for glob in globs.split())
        groups.append(f"(?P<{kind.name}>{alternatives})")
    return re.compile("|".join(groups))


@cache
def _kinds_by_extension() -> dict[str, ScriptKind]:
    kinds = {}
    for kind, extensions in _EXTENSIONS.items():
        for extension in extensions.split():
            kinds[extension] = kind
    return kinds
