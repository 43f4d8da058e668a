"""The rule `uneven-fast-math`: some variants are built with fast math and others without, so their results differ.

nvcc's flag is `--use_fast_math`, and hipcc's is `-ffast-math`. The rule looks in two places:
- in matrix.yaml, for variants whose build command or environment has such a flag, while other variants have none;
- in a build script that serves both backends, for a flag that only one of the two GPU compilers gets.

The script is searched as text, and not run. gcc has `-ffast-math` too, so we guess which compiler each flag is for.
"""

import re
from collections.abc import Iterator

from crosswarp.backends import CUDA, ROCM, Backend
from crosswarp.matrix.model import Variant
from crosswarp.preprocessor import Project
from crosswarp.rules.checked_file import CheckedFile
from crosswarp.rules.model import Problem
from crosswarp.sources import files
from crosswarp.sources.script_names import ScriptKind, script_kind

# Each backend's fast-math flags. Backends that are not listed here are not checked.
_FLAGS = {
    CUDA: re.compile(r"--?use[_-]fast[_-]math\b"),
    ROCM: re.compile(r"-ffast-math\b|-Ofast\b"),
}
_ANY_FLAG = re.compile("|".join(flag.pattern for flag in _FLAGS.values()))
_NAMES_CUDA = re.compile("nvcc|cuda", re.IGNORECASE)
_NAMES_ROCM = re.compile(r"(?i:hipcc|rocm)|HIP|\bhip")  # `hipcc`, `ROCm`, `USE_HIP` or `hip_flags`, but not `chip`
# Words that show which compiler the flags after them are for. `_compiler_for` returns the matching group's name.
_COMPILER = re.compile(
    rf"""
      (?P<rocm> {_NAMES_ROCM.pattern} | ["']nvcc["'] )             # on ROCm, torch gives the "nvcc" flags to hipcc
    | (?P<host> ["']cxx["'] | -Xcompiler | COMPILE_LANGUAGE:CXX )   # as torch, nvcc and CMake name the host compiler
    | (?P<either> (?i:\b(?:cmake_)?c(?:xx)?_?(?:flags|args)) )     # CFLAGS, cxx_args, CMAKE_CXX_FLAGS
    """,
    re.VERBOSE,
)


def reads_script(path: str) -> bool:
    """Tell whether a file is a build script whose flags this rule can read."""
    return script_kind(path) in (ScriptKind.CMAKE, ScriptKind.MAKE) or path.endswith("setup.py")


def check(file: CheckedFile) -> Iterator[Problem]:
    """Compare the flags of the variants in matrix.yaml, or those of the two backends in a build script."""
    if file.is_c_family:
        return
    if reads_script(file.path):
        yield from _check_build_script(file)
    elif file.path == matrix_path(file.project):
        yield from _check_variants(file)


def matrix_path(project: Project) -> str | None:
    """Return the path of matrix.yaml within the project, if it is there."""
    path = project.matrix.path
    if path and path.resolve().is_relative_to(project.root):
        return files.relative(project.root, path)
    return None


def _check_variants(file: CheckedFile) -> Iterator[Problem]:
    """Report the first variant with a fast-math flag, if another GPU variant has none."""
    variants = [variant for variant in file.project.matrix.variants if variant.backend in _FLAGS]
    fast_variants = [variant for variant in variants if _flag_of(variant)]
    other_names = [variant.name for variant in variants if not _flag_of(variant)]
    if fast_variants and other_names:
        first = fast_variants[0]
        message = f"{first.name} is built with {_flag_of(first)}, and {', '.join(other_names)} without fast math"
        yield _problem(file, first.line, message)


def _flag_of(variant: Variant) -> str | None:
    """Find a fast-math flag in a variant's build command or environment."""
    command = variant.build.run if variant.build else ""
    flag = _ANY_FLAG.search(" ".join([command, *variant.env.values()]))
    return flag[0] if flag else None


def _check_build_script(file: CheckedFile) -> Iterator[Problem]:
    """Report a script that builds for both backends, and gives just one of them the flag."""
    space = file.project.space
    supports_both_backends = all(space.required & space.backends[backend] for backend in _FLAGS)
    if not supports_both_backends:
        return
    without_comments = [line.partition("#")[0] for line in _lines(file)]
    text = "\n".join(without_comments)
    if not _NAMES_CUDA.search(text) or not _NAMES_ROCM.search(text):
        return

    nvcc_flag = _FLAGS[CUDA].search(text)
    # gcc and hipcc spell the flag alike, so each flag is attributed to the last compiler that is named before it.
    gcc_style_flags = list(_FLAGS[ROCM].finditer(text))
    if nvcc_flag:
        # ROCm gets no fast math if every gcc-style flag is for the host compiler, or if there is no such flag.
        if all(_compiler_for(flag) == "host" for flag in gcc_style_flags):
            yield _one_backend_problem(file, nvcc_flag, fast=CUDA, other=ROCM)
        return
    # CUDA gets no fast math. That is uneven only if a flag is clearly for hipcc.
    hipcc_flags = [flag for flag in gcc_style_flags if _compiler_for(flag) == "rocm"]
    if hipcc_flags:
        yield _one_backend_problem(file, hipcc_flags[0], fast=ROCM, other=CUDA)


def _compiler_for(flag: re.Match[str]) -> str | None:
    """Guess which compiler a flag is for, by the last one that is mentioned before it.

    Return "rocm", "host", "either" (for general flags, which may reach both), or None if no compiler is mentioned.
    """
    mentions = list(_COMPILER.finditer(flag.string, 0, flag.start()))
    return mentions[-1].lastgroup if mentions else None


def _one_backend_problem(file: CheckedFile, flag: re.Match[str], *, fast: Backend, other: Backend) -> Problem:
    line = flag.string.count("\n", 0, flag.start()) + 1
    return _problem(file, line, f"{fast.label} builds get {flag[0]}, and {other.label} builds get no fast math")


def _problem(file: CheckedFile, line: int, message: str) -> Problem:
    suggestion = "give every variant fast math or none, or call the fast functions by name"
    return Problem(line=line, source=_lines(file)[line - 1].strip(), message=message, suggestion=suggestion)


def _lines(file: CheckedFile) -> list[str]:
    return file.data.decode("utf-8-sig", errors="replace").splitlines()
