"""A warp size on which the host pass and a device pass disagree."""

import re
from collections.abc import Iterator

from crosswarp.backends import ROCM
from crosswarp.errors import BadInput
from crosswarp.findings import Finding
from crosswarp.preprocessor.code import ExecutionSpace
from crosswarp.preprocessor.configurations import union
from crosswarp.preprocessor.project import Project
from crosswarp.rules.hazards.rocm_file import CONSTANT, File, arch_in, wide_archs

_VALUE = r"[ \t(]++(32|64|__AMDGCN_WAVEFRONT_SIZE(?:__)?)[uU]?[ \t)]*+[;\r\n]"
_DEFINITION = re.compile(rf"(?:#[ \t]*define[ \t]+(\w++)|{CONSTANT}(\w++)[ \t]*+=){_VALUE}")
_PER_PASS = (b"__GFX", b"__gfx", b"_DEVICE_COMPILE__", b"__AMDGCN_")


def split_warp_sizes(file: File) -> Iterator[Finding]:
    if not any(word in file.data for word in _PER_PASS):
        return
    space = file.space
    wide = wide_archs(space)
    narrow = union(mask for chip, mask in space.archs[ROCM].steps.items() if chip.known) & ~wide
    sizes: dict[str, list[tuple[int, int, int]]] = {}
    for match, where in file.matches(_DEFINITION, surely=True):
        name = match[1] or match[2]
        if re.search("warp|wave", name, re.IGNORECASE) and file.code.block_at(match.start()).function is None:
            # clang's own macro says 64 in the host pass, whatever the arch.
            cases = [(int(match[3]), where)] if match[3].isdigit() else [(64, where & ~narrow), (32, where & narrow)]
            sizes.setdefault(name, []).extend((match.start(), *case) for case in cases)
    for name, cases_of in sizes.items():
        for offset, size, _ in (case for case in cases_of if case[2] & space.host):
            others = union(where for _, other, where in cases_of if other != size) & (wide | narrow)
            if others and (use := _meant_for_host(file, name, offset)):
                message = f"{name} is {size} in the host pass and {96 - size} on {arch_in(space, others)}; {use}"
                suggestion = "use it in device code only, and ask hipDeviceProp_t::warpSize on the host"
                yield file.hazard(offset, "split-warp-size", message, suggestion)
                break


def _meant_for_host(file: File, name: str, offset: int) -> str | None:
    """Why we think that the host reads it: in device code alone it does no harm."""
    for path in dict.fromkeys((file.path, *_includers(file.project, file.path))):
        if line := _host_use(file.project, path, name):
            return f"host code uses it at {path}:{line}"
    branch = file.scope.source.branch_at(offset)
    tokens = [token for one in branch.chain.branches for token in file.scope.tokens(one)] if branch else []
    return "the host is given a value of its own" if "__HIP_DEVICE_COMPILE__" in tokens else None


def _includers(project: Project, header: str) -> Iterator[str]:
    graph = project.includes
    return (path for path in project.index.lines if graph.reach([path]) & graph.bits([header]))


def _host_use(project: Project, path: str, name: str) -> int | None:
    if name.encode() not in project.read_or_skip(path):
        return None
    try:
        file = File(project, path)
        uses = file.matches(re.compile(rf"\b{name}\b"), project.space.host)
        code = file.code
        offsets = (use.start() for use, _ in uses if code.block_at(use.start()).side is ExecutionSpace.HOST)
        return next(map(code.source.line_at, offsets), None)
    except BadInput:
        return None
