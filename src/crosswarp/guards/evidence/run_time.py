"""Finds the source files that a program may give to NVRTC or hipRTC, which compile while it runs.

The file's name is often far from the call to the compiler: it goes through a wrapper, or the build embeds the file. So
once a project calls such a compiler, every program in that language which names a source file counts.
"""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property

from crosswarp.guards.evidence.statements import ANY_FILE, offsets_of, spelled_files, statement_at
from crosswarp.guards.evidence.variables import assignments_behind
from crosswarp.preprocessor import Project
from crosswarp.sources import files
from crosswarp.sources.build_scripts import Script, is_among, source_globs
from crosswarp.words import shown

_KERNEL_SUFFIXES = (".cu", ".hip", ".cuh")
# Kinds of script whose variables may be set in other files of the same kind.
_SHARING_VARIABLES = (files.CMAKE, ("Makefile", "makefile", ".mk"), ("BUILD", ".bazel", ".bzl"))
_PYTHON_WORDS = ("nvrtc", "hiprtc", "jitify", "rawkernel", "rawmodule", "cuda.core", "_compile_kernel")
# The calls themselves, for a search through all of a project's Python.
_PYTHON_CALL = re.compile(rb"(?:rtcCreateProgram|Raw(?:Kernel|Module)|\b_compile_kernel|_using_nvrtc|\bProgram)\(")
# Each of those calls has one of these, which are far quicker to look for.
_PYTHON_CALL_HINTS = tuple(map(re.compile, (rb"Program\(", rb"Raw[KM]", rb"_compile_kernel", rb"_using_nvrtc")))
# A call of `setup` or of some `Extension`. Starting with plain text, and not with `\b`, makes the search quick.
_EXTENSION_BUILD = re.compile(r"setup(?<!\wsetup)\(|Extension\(")
_INCLUDE_OR_COMMENT = re.compile(r"#\s*include.*|/(?<!\S/)(?:/.*|\*(?s:.*?)\*/)")
_STRING = re.compile(r""""[^"\n]*"|'[^'\n]*'""")
# The end of a string that is a file's name: `.cu"`.
_KERNEL_IN_STRING = re.compile(r"""\.(?:cuh?|hip)["']""")
_SOURCE_IN_STRING = re.compile(r"""\.(?:cuh?|hip|cpp|cxx|cc|c|hpp|h|def)["']""")
# Tools and functions that turn a file into a C array or string.
_EMBEDDERS = tuple(map(re.compile, (r"xxd\b", "bin2[ch]", "stringify", r"embed(?!d)\w*[ (.]", r"-[bI] binary\b")))
_CMAKE_READS = (re.compile(r"\(\s*READ\b"),)


class RunTimeSources:
    """The files that may be compiled at run time, each with the sign that says so."""

    def __init__(self, project: Project, scripts: list[Script]) -> None:
        self._project = project
        self._scripts = scripts
        self.signs: dict[str, str] = {}
        self.signs_if_wrapped: dict[str, str] = {}
        """Files that Python names without compiling them itself. They count if `python_compiles` is true."""
        self._read_python()
        self._read_c()

    @cached_property
    def python_compiles(self) -> bool:
        """Whether any Python file calls such a compiler. This reads them all, so ask only when it matters."""
        for path in self._project.paths:
            if path.endswith(".py") and _calls_compiler(self._project.read_or_skip(path)):
                return True
        return False

    def _read_python(self) -> None:
        for script in self._scripts:
            if not script.path.endswith(".py") or not _KERNEL_IN_STRING.search(script.text):
                continue
            # A setup.py names its sources, and may link to NVRTC, without giving them to it.
            if _EXTENSION_BUILD.search(script.text):
                continue
            reason = f"{shown(script.path)} names it"
            if _mentions_compiler(script):
                for path in self._files_named_by(script, _SOURCE_IN_STRING):
                    self.signs.setdefault(path, reason)
            else:
                for path in self._files_named_by(script, _KERNEL_IN_STRING):
                    self.signs_if_wrapped.setdefault(path, reason)

    def _read_c(self) -> None:
        index = self._project.index
        callers = {path for path, _ in index.search(rb"rtc\.h") + index.search(rb"jitify")}
        if not callers:
            return
        for program in sorted(callers | index.naming_kernels):
            text = self._project.read_or_skip(program).decode("latin-1")
            code = Script(program, _INCLUDE_OR_COMMENT.sub("", text))
            for path in self._files_named_by(code, _SOURCE_IN_STRING):
                self.signs.setdefault(path, f"{shown(program)} names it")
        for script in self._scripts:
            for offset, globs in self._embedded_by(script):
                for path in self._kernels_among(globs):
                    self.signs.setdefault(path, f"{script.place(offset)} may embed it")

    def _embedded_by(self, script: Script) -> Iterator[tuple[int, list[str]]]:
        """Yield the offset of each statement that embeds files in a program, with those files."""
        if script.path.endswith(".py"):
            return
        for offset in offsets_of(_EMBEDDERS, script):
            text = statement_at(script, offset).text
            globs = self._kernels_behind(text, script)
            if not globs and spelled_files(text) == [ANY_FILE]:
                globs = [ANY_FILE]
            yield offset, globs
        if script.is_cmake:
            # Most of what CMake reads is no kernel, so here one must be named.
            for offset in offsets_of(_CMAKE_READS, script):
                file = statement_at(script, offset).after.partition("READ")[2].split()[:1]
                if file and not re.search(r"\.(?!cu|hip)\w+\W*$", file[0]):
                    yield offset, self._kernels_behind(file[0], script)

    def _kernels_behind(self, text: str, script: Script) -> list[str]:
        """List the kernel files that a piece of a script names, itself or through its variables."""
        without_folders = re.sub(r"\$[{(]?\w+[)}]?/", "", text)
        others = []
        for family in _SHARING_VARIABLES:
            if script.path.endswith(family):
                others = [other for other in self._scripts if other.path.endswith(family)]
        assignments = assignments_behind(without_folders, script, others)
        globs = source_globs(" ".join([text, *assignments]))
        return [glob for glob in globs if glob.endswith(_KERNEL_SUFFIXES)]

    def _files_named_by(self, program: Script, suffix: re.Pattern[str]) -> Iterator[str]:
        """Yield the files with such a suffix whose names are in a program's strings."""
        globs = set()
        for match in suffix.finditer(program.text):
            line_start = program.text.rfind("\n", 0, match.start()) + 1
            globs.update(source_globs(_paths_in(program.text[line_start : match.end()])))
        names = {glob for glob in globs if "*" not in glob}
        for name in sorted(names):
            yield from self._project.includes.by_name.get(name, ())

        # A computed name stands for the kernels beside the program, and in the folders that it names.
        computed = [glob for glob in globs - names if glob.endswith(_KERNEL_SUFFIXES)]
        if not computed:
            return
        words = set(re.findall(r"[\w-]+", _paths_in(program.text)))
        own_folder = posixpath.dirname(program.path)
        for folder, paths in self._kernels_by_folder.items():
            if folder == own_folder or posixpath.basename(folder) in words:
                yield from (path for path in paths if is_among(path, computed))

    def _kernels_among(self, globs: list[str]) -> Iterator[str]:
        if globs:
            for paths in self._kernels_by_folder.values():
                yield from (path for path in paths if is_among(path, globs))

    @cached_property
    def _kernels_by_folder(self) -> dict[str, list[str]]:
        kernels: dict[str, list[str]] = {}
        for path in self._project.index.lines:
            if path.endswith(_KERNEL_SUFFIXES):
                kernels.setdefault(posixpath.dirname(path), []).append(path)
        return kernels


def _paths_in(code: str) -> str:
    """Join the strings that may be paths. A sentence that mentions a file is a message, not a path."""
    return " ".join(text for text in _STRING.findall(code) if text.count(" ") < 2)


def _mentions_compiler(script: Script) -> bool:
    """Tell whether a Python file names such a compiler in its code. A table of names may have one in a string."""
    text = script.text.lower()
    if not any(word in text for word in _PYTHON_WORDS):
        return False
    code = _STRING.sub("", text)
    return any(word in code for word in _PYTHON_WORDS)


def _calls_compiler(data: bytes) -> bool:
    """Tell whether a Python file calls such a compiler. Many libraries have a `Program`, so it must name one too."""
    if not any(hint.search(data) for hint in _PYTHON_CALL_HINTS):
        return False
    return bool(_PYTHON_CALL.search(data)) and _mentions_compiler(Script("", data.decode("latin-1")))
