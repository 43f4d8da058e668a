"""A project's build scripts, read as text in any language, and the source files that a statement of one is about."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from crosswarp.sources import files
from crosswarp.sources.hidden import HiddenFiles
from crosswarp.words import shown

# Scripts and templates beyond those of `files.is_script`.
_MORE_SUFFIXES = (
    *(".in", ".tmpl", ".tpl", ".template", ".j2", ".jinja", ".meson", ".bash", ".bat", ".cmd", ".ps1", ".cfg", ".env"),
    *(".mak", ".make", ".am", ".ac", ".ninja", ".gn", ".gni", ".gyp", ".pro", ".props", ".vcxproj", ".bazelrc", ".nix"),
    *("Presets.json", "compile_flags.txt", "build.rs", "xmake.lua", "premake5.lua"),
)
_MORE_NAMES = ("makefile", "gnumakefile", "makevars", "make.", "dockerfile", "justfile", "sconstruct", "sconscript")
# Most Python has nothing to do with compiling. Each of these starts with a literal, which makes it quick to look for.
_PYTHON_SIGNS = [
    re.compile(pattern)
    for pattern in (
        rb"-(?:[DU][ A-Z_{\"']|x[ c\"']|-cuda-|include)",
        rb"\.cuh?\b",
        rb"\.hip[\"']",
        rb"define[_ ][mA-Z_]",
    )
]
_COMMENT = re.compile(r"#(?<!\S#)(?!\s*(?:(?:cmake|meson)?define(?:01)?|undef)\s+[A-Z_]|include).*")
_CMAKE_COMMAND = re.compile(r"^[ \t]*\w+[ \t]*\(", re.MULTILINE)
_SOURCE = re.compile(r"([\w*%})+.-]*)\.(cuh?|hip|cpp|cxx|cc|c|hpp|h|S|asm|mm|def)\b(?![.(])")
_VARIABLE = re.compile(r"\$[{(]?(\w+)")
_MANY_FILES = re.compile(r"src|source|file|kernel|^arg[nv]", re.IGNORECASE)
_INCLUDED_SCRIPT = re.compile(r"^[ \t]*(?:-?include|source)[ \t(\"]+([^\s\")]+)", re.MULTILINE)


class Script(NamedTuple):
    path: str
    text: str
    """Without comments."""

    @property
    def is_cmake(self) -> bool:
        return self.path.endswith(files.CMAKE)

    def line(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def place(self, offset: int) -> str:
        return f"{shown(self.path)}:{self.line(offset)}"

    def statement(self, offset: int) -> tuple[int, int]:
        """Find the bounds of the CMake command, or the line with its continuations, that holds an offset."""
        text = self.text
        start = text.rfind("\n", 0, offset) + 1
        if self.is_cmake:
            while start and not _CMAKE_COMMAND.match(text, start):
                start = text.rfind("\n", 0, start - 1) + 1
            following = _CMAKE_COMMAND.search(text, offset + 1)
            return start, following.start() if following else len(text)
        # A Makefile's recipe says what it compiles in the rule above it.
        while start and (text.endswith("\\\n", 0, start) or text.startswith("\t", start)):
            start = text.rfind("\n", 0, start - 1) + 1
        end = re.compile(r"(?<!\\)\n|\Z").search(text, offset)
        assert end
        return start, end.start()

    def sources(self, offset: int) -> list[str]:
        """List the file names in a statement and in the variables that it uses, as globs. `*` stands for any."""
        found = []
        seen = set()
        pending = [self.statement(offset)]
        while pending:
            start, end = pending.pop()
            statement = self.text[start:end]
            found += source_globs(statement)
            for variable in _VARIABLE.findall(statement):
                if variable in seen:
                    continue
                seen.add(variable)
                assignments = list(self._assignments(variable))
                pending += assignments
                if not assignments and _MANY_FILES.search(variable) and "DIR" not in variable.upper():
                    found.append("*")
        return found

    def _assignments(self, variable: str) -> Iterator[tuple[int, int]]:
        if self.is_cmake:
            pattern = rf"(?i:set|foreach|list|file|string|get_\w+)\s*\((?:\s*[A-Z_]+\s)?\s*{variable}\b"
        else:
            pattern = rf"\b{variable}[ \t]*[:+?]?=|\bfor {variable} in\b"
        for match in re.finditer(pattern, self.text):
            yield self.statement(match.start())


def source_globs(text: str) -> list[str]:
    """List the source file names in a text, without their folders. A computed name becomes `*.cu`."""
    found = []
    for stem, suffix in _SOURCE.findall(text):
        is_computed = not stem or re.search(r"[%})]", stem)
        found.append(f"*.{suffix}" if is_computed else f"{stem}.{suffix}")
    return found


def is_among(path: str, globs: list[str]) -> bool:
    name = posixpath.basename(path)
    return any(fnmatchcase(name, glob) for glob in globs)


def read_scripts(
    listed: Sequence[str], read: Callable[[str], bytes], hidden: HiddenFiles, matrix: Path | None
) -> list[Script]:
    """Read all that may say how the sources are compiled: the matrix, scripts, templates, and what they include."""
    paths = [path for path in listed if _may_build(path)]
    if matrix and matrix.name not in paths:
        paths.append(matrix.name)
    scripts = []
    for path in paths:
        data = read(path)
        if not path.endswith(".py") or any(sign.search(data) for sign in _PYTHON_SIGNS):
            scripts.append(_script(path, data))

    # Such as a git-ignored config.mk, or a submodule's CMake module.
    included: set[str] = set()
    for script in scripts:
        if hidden.by_name and not script.path.endswith((".py", ".yaml", ".yml")):
            included.update(map(posixpath.basename, _INCLUDED_SCRIPT.findall(script.text)))
    for name in sorted(included):
        for path in (*hidden.by_name.get(name, ()), *hidden.by_name.get(f"{name}.cmake", ())):
            scripts.append(_script(path, read(path)))
    return scripts


def _may_build(path: str) -> bool:
    if files.is_script(path) or path.endswith(_MORE_SUFFIXES):
        return True
    name = path.rpartition("/")[2].lower()
    if "." not in name:
        return any(word in name for word in ("build", "compile", "configure", *_MORE_NAMES))
    return name.startswith(_MORE_NAMES)


def _script(path: str, data: bytes) -> Script:
    text = data.decode("latin-1").replace("\r\n", "\n")
    return Script(path, _COMMENT.sub("", text))
