"""Fast-math flags that some variants get and others don't."""

import re
from collections.abc import Iterator

from crosswarp.checks.lint.file import HAZARD
from crosswarp.findings import Finding
from crosswarp.guards import files
from crosswarp.guards.places import Place
from crosswarp.guards.project import Project
from crosswarp.matrix.archs import Backend
from crosswarp.matrix.model import Variant

_RULE = "uneven-fast-math"
_SUGGESTION = "give every variant fast math or none, or call the fast functions by name"
_FLAGS = {Backend.CUDA: r"--?use[_-]fast[_-]math\b", Backend.ROCM: r"-ffast-math\b|-Ofast\b"}
_ANY_FLAG = re.compile("|".join(_FLAGS.values()))
_BUILDS = (*files.CMAKE, "setup.py", "Makefile")
_NAMES = {Backend.CUDA: re.compile("nvcc|cuda", re.IGNORECASE), Backend.ROCM: re.compile(r"(?i:hipcc|rocm)|HIP|\bhip")}


def in_variants(project: Project, path: str) -> Iterator[Finding]:
    """`path` is that of matrix.yaml."""
    on_gpus = [variant for variant in project.matrix.variants if variant.backend is not Backend.CPU]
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
    found: dict[Backend, tuple[int, str]] = {}
    for number, line in enumerate(code):
        # gcc spells it as hipcc does, so that one counts only just below a mention of ROCm.
        above = "\n".join(code[max(number - 5, 0) : number + 1]) if "-" in line and "fast" in line else ""
        for backend, flag in _FLAGS.items():
            if (
                above
                and (match := re.search(flag, line))
                and (backend is Backend.CUDA or _NAMES[backend].search(above))
            ):
                found.setdefault(backend, (number, match[0]))
    if len(found) == 1:
        ((backend, (number, flag)),) = found.items()
        (other,) = _FLAGS.keys() - {backend}
        if not re.search(_FLAGS[other], "\n".join(code)):
            message = f"{backend.label} builds get {flag}, and {other.label} builds get no fast math"
            yield Place(path, number + 1, lines[number].strip()).finding(HAZARD, _RULE, message, _SUGGESTION)
