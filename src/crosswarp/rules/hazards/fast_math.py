"""Fast-math flags that some variants get and others don't."""

import re
from collections.abc import Iterator

from crosswarp.backends import CPU, CUDA, ROCM
from crosswarp.findings import Finding
from crosswarp.matrix.model import Variant
from crosswarp.preprocessor.project import Project
from crosswarp.rules.hazards.rocm_file import HAZARD
from crosswarp.rules.places import Place
from crosswarp.sources import files

_RULE = "uneven-fast-math"
_SUGGESTION = "give every variant fast math or none, or call the fast functions by name"
_FLAGS = {CUDA: r"--?use[_-]fast[_-]math\b", ROCM: r"-ffast-math\b|-Ofast\b"}
_ANY_FLAG = re.compile("|".join(_FLAGS.values()))
_BUILDS = (*files.CMAKE, "setup.py", "Makefile")
_NAMES = {CUDA: re.compile("nvcc|cuda", re.IGNORECASE), ROCM: re.compile(r"(?i:hipcc|rocm)|HIP|\bhip")}
_COMPILER = re.compile(
    rf"(?P<rocm>{_NAMES[ROCM].pattern}|[\"']nvcc[\"'])"  # torch hands its "nvcc" flags to hipcc
    r"|(?P<host>[\"']cxx[\"']|-Xcompiler|COMPILE_LANGUAGE:CXX)"
    r"|(?P<either>(?i:\b(?:cmake_)?c(?:xx)?_?(?:flags|args)))"
)


def in_variants(project: Project, path: str) -> Iterator[Finding]:
    """`path` is that of matrix.yaml."""
    on_gpus = [variant for variant in project.matrix.variants if variant.backend is not CPU]
    flagged = [(variant, flag) for variant in on_gpus if (flag := _flag_of(variant))]
    if flagged and (others := [variant.name for variant in on_gpus if not _flag_of(variant)]):
        variant, flag = flagged[0]
        lines = project.read(path).decode("utf-8-sig", errors="replace").splitlines()
        message = f"{variant.name} is built with {flag}, and {', '.join(others)} without fast math"
        yield Place(path, variant.line, lines[variant.line - 1].strip()).finding(HAZARD, _RULE, message, _SUGGESTION)


def _flag_of(variant: Variant) -> str | None:
    match = _ANY_FLAG.search(" ".join([variant.build.run if variant.build else "", *variant.env.values()]))
    return match[0] if match else None


def in_build_script(project: Project, path: str) -> Iterator[Finding]:
    """A script that builds for both backends, and gives just one of them the flag."""
    space = project.space
    if not (path.endswith(_BUILDS) and all(space.required & space.backends[backend] for backend in _FLAGS)):
        return
    lines = project.read(path).decode("utf-8-sig", errors="replace").splitlines()
    code = [line.partition("#")[0] for line in lines]
    if not all(name.search("\n".join(code)) for name in _NAMES.values()):
        return
    text = "\n".join(code)
    cuda = re.search(_FLAGS[CUDA], text)
    # gcc spells it as hipcc does, so the compiler that was named last before such a flag is taken to get it.
    shared = [(flag, _last_compiler(text, flag.start())) for flag in re.finditer(_FLAGS[ROCM], text)]
    rocm = [flag for flag, compiler in shared if compiler == "rocm"]
    if cuda and all(compiler == "host" for _, compiler in shared):
        flag, backend, other = cuda, CUDA, ROCM
    elif rocm and not cuda:
        flag, backend, other = rocm[0], ROCM, CUDA
    else:
        return
    number = text.count("\n", 0, flag.start())
    message = f"{backend.label} builds get {flag[0]}, and {other.label} builds get no fast math"
    yield Place(path, number + 1, lines[number].strip()).finding(HAZARD, _RULE, message, _SUGGESTION)


def _last_compiler(text: str, offset: int) -> str | None:
    """Name the group of `_COMPILER` that matches last before an offset."""
    mentions = list(_COMPILER.finditer(text, 0, offset))
    return mentions[-1].lastgroup if mentions else None
