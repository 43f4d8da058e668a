"""Reads a project's build scripts, and tells which source files a statement in one is about.

`guards` uses this to find out how a build may compile a file. Scripts come in many languages and are never run, so
they are read as plain text. For example, in

    set(KERNELS a.cu b.cu)
    set_source_files_properties(${KERNELS} PROPERTIES LANGUAGE CXX)

the second statement is about `a.cu` and `b.cu`, because it uses a variable that the first one sets.
"""

import posixpath
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from crosswarp.sources.hidden import HiddenFiles
from crosswarp.sources.script_names import CMAKE_ENDINGS, script_kind
from crosswarp.words import shown

# Most Python has nothing to do with compiling, so a Python file counts as a script only if it has one of these.
# Each pattern starts with a literal, which makes it quick to look for.
_SIGNS_OF_COMPILING = (
    re.compile(rb"-(?:[DU][ A-Z_{\"']|x[ c\"']|-cuda-|include)"),  # a flag: -DFOO, -UFOO, -x cu, --cuda-path, -include
    re.compile(rb"\.cuh?\b"),  # a CUDA file
    re.compile(rb"\.hip[\"']"),  # a HIP file
    re.compile(rb"define[_ ][mA-Z_]"),  # `define_macros`, or the text of a `#define`
)
_COMMENT = re.compile(
    r"""\#(?<!\S\#)  # a `#` at the start of a line or after a space,
        (?!\s*(?:(?:cmake|meson)?define(?:01)?|undef)\s+[A-Z_]|include)  # unless it starts a directive in a template
        .*""",
    re.VERBOSE,
)
# The start of a CMake command: `add_library(`.
_CMAKE_COMMAND = re.compile(r"^[ \t]*\w+[ \t]*\(", re.MULTILINE)
# The end of a line that no backslash continues.
_END_OF_LINE = re.compile(r"(?<!\\)\n|\Z")
# A source file's stem and extension: `kernel.cu`, `*.cpp`, `%.cu`, or the end of `${name}.cu`. Not the call `x.c()`.
_SOURCE_NAME = re.compile(r"([\w*%})+.-]*)\.(cuh?|hip|cpp|cxx|cc|c|hpp|h|S|asm|mm|def)\b(?![.(])")
# What shows that a stem is computed: make's `%`, or the end of `${name}` or `$(name)`.
_COMPUTED_STEM = re.compile(r"[%})]")
# The use of a variable: `$name`, `${name}` or `$(name)`.
_VARIABLE = re.compile(r"\$[{(]?(\w+)")
# The name of a variable that probably holds source files: `SRCS`, `kernel_files`, CMake's `ARGN`.
_NAME_FOR_SOURCES = re.compile(r"src|source|file|kernel|^arg[nv]", re.IGNORECASE)
# A line that reads another script: make's `-include config.mk`, CMake's `include(Flags)`, a shell's `source env.sh`.
_INCLUDED_SCRIPT = re.compile(r"^[ \t]*(?:-?include|source)[ \t(\"]+([^\s\")]+)", re.MULTILINE)


class Script(NamedTuple):
    """A build script. Its methods take offsets into `text`."""

    path: str
    text: str
    """Its content without comments. Every line is still there."""

    @property
    def is_cmake(self) -> bool:
        return self.path.endswith(CMAKE_ENDINGS)

    def line(self, offset: int) -> int:
        """Give the number of the line that holds an offset."""
        return self.text.count("\n", 0, offset) + 1

    def place(self, offset: int) -> str:
        """Describe an offset for a message, as in `setup.py:12`."""
        return f"{shown(self.path)}:{self.line(offset)}"

    def statement(self, offset: int) -> tuple[int, int]:
        """Find the start and end of the statement that holds an offset.

        In CMake that is a command. In any other language, it is a line with its continuations.
        """
        if self.is_cmake:
            return self._cmake_command(offset)
        return self._continued_line(offset)

    def sources(self, offset: int) -> list[str]:
        """List, as globs, the source files that a statement names itself or through its variables."""
        globs = []
        seen_variables = set()
        pending = [self.statement(offset)]
        while pending:
            start, end = pending.pop()
            statement = self.text[start:end]
            globs += source_globs(statement)
            for variable in _VARIABLE.findall(statement):
                if variable in seen_variables:
                    continue
                seen_variables.add(variable)
                assignments = self._assignments(variable)
                pending += assignments
                if not assignments and _may_hold_sources(variable):
                    globs.append("*")  # it is set in some other script, so it may hold any file
        return globs

    def _cmake_command(self, offset: int) -> tuple[int, int]:
        start = self._line_start(offset)
        while start > 0 and not _CMAKE_COMMAND.match(self.text, start):
            start = self._line_start(start - 1)
        next_command = _CMAKE_COMMAND.search(self.text, offset + 1)
        if next_command:
            return start, next_command.start()
        return start, len(self.text)

    def _continued_line(self, offset: int) -> tuple[int, int]:
        start = self._line_start(offset)
        while start > 0:
            continues_line_above = self.text.endswith("\\\n", 0, start)
            # A Makefile's recipe starts with a tab, and the rule above it says what it compiles.
            is_recipe = self.text.startswith("\t", start)
            if not (continues_line_above or is_recipe):
                break
            start = self._line_start(start - 1)
        end = _END_OF_LINE.search(self.text, offset)
        assert end  # the end of the text always matches
        return start, end.start()

    def _line_start(self, offset: int) -> int:
        return self.text.rfind("\n", 0, offset) + 1

    def _assignments(self, variable: str) -> list[tuple[int, int]]:
        """Find the start and end of each statement that sets a variable."""
        if self.is_cmake:
            # `set(NAME`, `foreach(NAME`, or with a keyword in between, `list(APPEND NAME`
            pattern = rf"(?i:set|foreach|list|file|string|get_\w+)\s*\((?:\s*[A-Z_]+\s)?\s*{variable}\b"
        else:
            # `NAME =`, `NAME +=`, `NAME :=`, `NAME ?=` or `for NAME in`
            pattern = rf"\b{variable}[ \t]*[:+?]?=|\bfor {variable} in\b"
        return [self.statement(match.start()) for match in re.finditer(pattern, self.text)]


def _may_hold_sources(variable: str) -> bool:
    is_folder = "DIR" in variable.upper()
    return bool(_NAME_FOR_SOURCES.search(variable)) and not is_folder


def source_globs(text: str) -> list[str]:
    """List the source file names in a text, without their folders. A computed name becomes a glob like `*.cu`."""
    globs = []
    for stem, extension in _SOURCE_NAME.findall(text):
        if not stem or _COMPUTED_STEM.search(stem):
            globs.append(f"*.{extension}")
        else:
            globs.append(f"{stem}.{extension}")
    return globs


def is_among(path: str, globs: list[str]) -> bool:
    """Tell whether a file's name, without its folder, matches one of the globs."""
    name = posixpath.basename(path)
    return any(fnmatchcase(name, glob) for glob in globs)


def read_scripts(
    listed: Sequence[str], read: Callable[[str], bytes], hidden: HiddenFiles, matrix: Path | None
) -> list[Script]:
    """Read all that may say how the sources are compiled: the matrix, scripts, templates, and what they include."""
    paths = [path for path in listed if script_kind(path)]
    if matrix and matrix.name not in paths:
        paths.append(matrix.name)

    scripts = []
    for path in paths:
        data = read(path)
        if path.endswith(".py") and not any(sign.search(data) for sign in _SIGNS_OF_COMPILING):
            continue
        scripts.append(_as_script(path, data))

    for path in _included_hidden_scripts(scripts, hidden):
        scripts.append(_as_script(path, read(path)))
    return scripts


def _included_hidden_scripts(scripts: Sequence[Script], hidden: HiddenFiles) -> list[str]:
    """List the unlisted files that scripts include, such as a git-ignored config.mk or a submodule's CMake module."""
    if not hidden.by_name:
        return []
    names = set()
    for script in scripts:
        if script.path.endswith((".py", ".yaml", ".yml")):  # there, `include` and `source` mean something else
            continue
        for included in _INCLUDED_SCRIPT.findall(script.text):
            names.add(posixpath.basename(included))

    paths = []
    for name in sorted(names):
        paths += hidden.by_name.get(name, [])
        paths += hidden.by_name.get(f"{name}.cmake", [])  # CMake names a module without its extension
    return paths


def _as_script(path: str, data: bytes) -> Script:
    text = data.decode("latin-1").replace("\r\n", "\n")
    return Script(path, _COMMENT.sub("", text))
