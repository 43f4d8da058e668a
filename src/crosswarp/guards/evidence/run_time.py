"""Finds the source files that a program may give to NVRTC or hipRTC, which compile GPU code while the program runs.

Those compilers lack macros such as `CUDA_VERSION`, so a guard that is dead under nvcc may be needed there. For example,
`cupy.RawModule(code=open("add.cu").read())` in run.py gives add.cu the sign "run.py names it".

The file's name is often far from the call to the compiler: it goes through a wrapper, or the build embeds the file as a
string. So once a project calls such a compiler from Python, files named in its other Python code count too, and the
same goes for C++. A *kernel* here is a `.cu`, `.hip` or `.cuh` file.
"""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property

from crosswarp.guards.evidence.statements import ANY_FILE, files_named_in, match_offsets, statement_at
from crosswarp.guards.evidence.variables import trace_assignments
from crosswarp.preprocessor import Project
from crosswarp.sources import files
from crosswarp.sources.build_scripts import Script, name_matches, source_globs
from crosswarp.words import shown

_KERNEL_SUFFIXES = (".cu", ".hip", ".cuh")
# The name endings of CMake, make and Bazel files. A script's variables may be set in other files of its family.
_SCRIPT_FAMILIES = (files.CMAKE, ("Makefile", "makefile", ".mk"), ("BUILD", ".bazel", ".bzl"))
# Lower-case names of run-time compilers, and of their wrappers in CuPy, cuda-python and torch.
_PYTHON_WORDS = ("nvrtc", "hiprtc", "jitify", "rawkernel", "rawmodule", "cuda.core", "_compile_kernel")
# A call of such a compiler: `nvrtcCreateProgram(`, CuPy's `RawKernel(` or `compile_using_nvrtc(`, torch's
# `_compile_kernel(`, or cuda.core's `Program(`.
_PYTHON_CALL = re.compile(rb"(?:rtcCreateProgram|Raw(?:Kernel|Module)|\b_compile_kernel|_using_nvrtc|\bProgram)\(")
# Each of those calls has one of these, which are far quicker to look for.
_PYTHON_CALL_HINTS = tuple(map(re.compile, (rb"Program\(", rb"Raw[KM]", rb"_compile_kernel", rb"_using_nvrtc")))
# A call of `setup` or of some `Extension`. Starting with plain text, and not with `\b`, makes the search quick.
_EXTENSION_BUILD = re.compile(r"setup(?<!\wsetup)\(|Extension\(")
# An `#include` line, a `//` comment or a `/* */` comment. A comment must follow whitespace, unlike `"dir/*.cu"`.
_INCLUDE_OR_COMMENT = re.compile(r"#\s*include.*|/(?<!\S/)(?:/.*|\*(?s:.*?)\*/)")
_STRING = re.compile(r""""[^"\n]*"|'[^'\n]*'""")
# The end of a string that is a file's name: `.cu"`.
_KERNEL_IN_STRING = re.compile(r"""\.(?:cuh?|hip)["']""")
_SOURCE_IN_STRING = re.compile(r"""\.(?:cuh?|hip|cpp|cxx|cc|c|hpp|h|def)["']""")
# Tools and functions that turn a file into a C array or string: xxd, bin2c, `embed_file(` (but not `embedding(`), `ld
# -b binary` and `objcopy -I binary`.
_EMBEDDERS = tuple(map(re.compile, (r"xxd\b", "bin2[ch]", "stringify", r"embed(?!d)\w*[ (.]", r"-[bI] binary\b")))
# CMake's `file(READ`.
_CMAKE_READS = (re.compile(r"\(\s*READ\b"),)


class RunTimeSources:
    """The files that may be compiled at run time, each with the sign that says so."""

    def __init__(self, project: Project, scripts: list[Script]) -> None:
        self._project = project
        self._scripts = scripts
        self.signs: dict[str, str] = {}
        """Maps each such file's path to the evidence, such as "run.py names it"."""
        self.signs_if_wrapped: dict[str, str] = {}
        """The same for kernels named by Python that mentions no compiler. They count only if `python_compiles`."""
        self._read_python()
        self._read_cxx()

    @cached_property
    def python_compiles(self) -> bool:
        """Whether any Python file calls such a compiler. This reads them all, so ask only when it matters."""
        for path in self._project.paths:
            if path.endswith(".py") and _calls_compiler(self._project.read_or_skip(path)):
                return True
        return False

    def _read_python(self) -> None:
        """Add signs for the files whose names are in the strings of Python files."""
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

    def _read_cxx(self) -> None:
        """Add signs for the files that C++ code names or the build embeds, if C++ code uses a run-time compiler."""
        index = self._project.index
        # These files include nvrtc.h, hiprtc.h or Jitify, which wraps NVRTC.
        callers = {path for path, _ in index.search(rb"rtc\.h") + index.search(rb"jitify")}
        if not callers:
            return
        for program in sorted(callers | index.naming_kernels):
            text = self._project.read_or_skip(program).decode("latin-1")
            # A name in an `#include` or a comment isn't opened at run time.
            code = Script(program, _INCLUDE_OR_COMMENT.sub("", text))
            for path in self._files_named_by(code, _SOURCE_IN_STRING):
                self.signs.setdefault(path, f"{shown(program)} names it")
        for script in self._scripts:
            for offset, globs in self._embedded_by(script):
                for path in self._kernels_matching(globs):
                    self.signs.setdefault(path, f"{script.place(offset)} may embed it")

    def _embedded_by(self, script: Script) -> Iterator[tuple[int, list[str]]]:
        """Yield the offset of each statement that embeds files in a program, with those files."""
        if script.path.endswith(".py"):
            return  # `_read_python` covers the files that Python names
        for offset in match_offsets(_EMBEDDERS, script):
            text = statement_at(script, offset).text
            globs = self._kernels_named_in(text, script)
            if not globs and files_named_in(text) == [ANY_FILE]:
                globs = [ANY_FILE]  # the input is a variable that we couldn't trace to a kernel
            yield offset, globs
        if script.is_cmake:
            # CMake mostly reads other files, such as VERSION, so an untraced variable doesn't count here.
            for offset in match_offsets(_CMAKE_READS, script):
                arguments = statement_at(script, offset).after.partition("READ")[2].split()
                if not arguments:
                    continue
                file = arguments[0]
                has_other_suffix = re.search(r"\.(?!cu|hip)\w+\W*$", file)  # as `"${name}.txt"` has
                if not has_other_suffix:
                    yield offset, self._kernels_named_in(file, script)

    def _kernels_named_in(self, text: str, script: Script) -> list[str]:
        """List the kernel files that a piece of a script names, itself or through its variables."""
        without_folders = re.sub(r"\$[{(]?\w+[)}]?/", "", text)  # in `$(DIR)/a`, the variable names no file
        same_family = []
        for family in _SCRIPT_FAMILIES:
            if script.path.endswith(family):
                same_family = [other for other in self._scripts if other.path.endswith(family)]
        assignments = trace_assignments(without_folders, script, same_family)
        globs = source_globs(" ".join([text, *assignments]))
        return [glob for glob in globs if glob.endswith(_KERNEL_SUFFIXES)]

    def _files_named_by(self, program: Script, suffix: re.Pattern[str]) -> Iterator[str]:
        """Yield the files with such a suffix whose names are in a program's strings."""
        globs = set()
        for match in suffix.finditer(program.text):
            line_start = program.text.rfind("\n", 0, match.start()) + 1
            globs.update(source_globs(_path_strings(program.text[line_start : match.end()])))
        names = {glob for glob in globs if "*" not in glob}
        for name in sorted(names):
            yield from self._project.includes.by_name.get(name, ())

        # A computed name such as f"{op}.cu" stands for the kernels in the program's folder, and in any folder whose
        # name is in one of the program's strings.
        computed = [glob for glob in globs - names if glob.endswith(_KERNEL_SUFFIXES)]
        if not computed:
            return
        words = set(re.findall(r"[\w-]+", _path_strings(program.text)))
        own_folder = posixpath.dirname(program.path)
        for folder, paths in self._kernels_by_folder.items():
            if folder == own_folder or posixpath.basename(folder) in words:
                yield from (path for path in paths if name_matches(path, computed))

    def _kernels_matching(self, globs: list[str]) -> Iterator[str]:
        if globs:
            for paths in self._kernels_by_folder.values():
                yield from (path for path in paths if name_matches(path, globs))

    @cached_property
    def _kernels_by_folder(self) -> dict[str, list[str]]:
        kernels: dict[str, list[str]] = {}
        for path in self._project.index.lines:
            if path.endswith(_KERNEL_SUFFIXES):
                kernels.setdefault(posixpath.dirname(path), []).append(path)
        return kernels


def _path_strings(code: str) -> str:
    """Join the string literals that may be paths. One with two or more spaces is taken to be a message."""
    return " ".join(text for text in _STRING.findall(code) if text.count(" ") < 2)


def _mentions_compiler(script: Script) -> bool:
    """Tell whether a Python file names a run-time compiler outside its strings, which may only list libraries."""
    text = script.text.lower()
    if not any(word in text for word in _PYTHON_WORDS):
        return False
    code = _STRING.sub("", text)
    return any(word in code for word in _PYTHON_WORDS)


def _calls_compiler(data: bytes) -> bool:
    """Tell whether a Python file calls a run-time compiler and also names one, as `Program(` alone is too common."""
    if not any(hint.search(data) for hint in _PYTHON_CALL_HINTS):
        return False
    return bool(_PYTHON_CALL.search(data)) and _mentions_compiler(Script("", data.decode("latin-1")))
