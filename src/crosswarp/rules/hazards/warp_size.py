"""The rule `split-warp-size`: the host pass and a device pass disagree on the warp size.

hipcc compiles a file once for the host, and once for each arch: these are its passes. An arch's macros are defined only
in its device pass. So here WARP_SIZE is 64 in a kernel on gfx942, but 32 in the host code that launches the kernel:

    #if defined(__GFX9__)
    #define WARP_SIZE 64
    #else
    #define WARP_SIZE 32
    #endif

The host then launches blocks of a size that the kernel doesn't expect. The rule reports such a name only with evidence
that host code uses it. `where` is a set of ROCm configurations, as a bit mask.
"""

import re
from collections.abc import Iterator

from msgspec import Struct

from crosswarp.errors import BadInput
from crosswarp.preprocessor import ExecutionSpace, Project, union
from crosswarp.rules.checked_file import CheckedFile
from crosswarp.rules.hazards.constants import CONSTANT_TYPE
from crosswarp.rules.hazards.rocm_file import RocmFile, rocm_file
from crosswarp.rules.hazards.waves import newest_arch, passes_with_32_lanes, passes_with_64_lanes
from crosswarp.rules.model import Problem

# A value can differ between the passes only in a file that names one of these.
_PER_PASS_MACROS = (b"__GFX", b"__gfx", b"_DEVICE_COMPILE__", b"__AMDGCN_")
# A definition up to its value: `#define WARP_SIZE` or `constexpr int kWarp =`.
_NAME = rf"(?:#[ \t]*define[ \t]+(?P<macro>\w++)|{CONSTANT_TYPE}(?P<constant>\w++)[ \t]*+=)"
# The value, up to the end of the definition: ` 64`, ` (32u);` or ` __AMDGCN_WAVEFRONT_SIZE`.
_VALUE = r"[ \t(]++(?P<value>32|64|__AMDGCN_WAVEFRONT_SIZE(?:__)?)[uU]?[ \t)]*+[;\r\n]"
_DEFINITION = re.compile(_NAME + _VALUE)
_ABOUT_WARPS = re.compile("warp|wave", re.IGNORECASE)


class _SizeDefinition(Struct, frozen=True):
    """A value that a definition gives to a warp size, and the configurations where it does."""

    offset: int
    lanes: int
    where: int


def check(checked: CheckedFile) -> Iterator[Problem]:
    """Report each warp size that host code uses, and whose value on the host differs from that on a supported arch."""
    if not checked.code_mentions(*_PER_PASS_MACROS):
        return
    file = rocm_file(checked)
    for name, sizes in _warp_sizes(file).items():
        problem = _host_device_mismatch(file, name, sizes)
        if problem:
            yield problem


def _warp_sizes(file: RocmFile) -> dict[str, list[_SizeDefinition]]:
    """Collect, by name, the warp sizes that are defined outside functions and under no unknown macro."""
    passes_32 = passes_with_32_lanes(file.space)
    sizes_by_name: dict[str, list[_SizeDefinition]] = {}
    for definition, where in file.matches(_DEFINITION, surely=True):
        name = definition["macro"] or definition["constant"]
        offset = definition.start()
        if not _ABOUT_WARPS.search(name) or file.code.block_at(offset).function is not None:
            continue
        sizes = sizes_by_name.setdefault(name, [])
        if definition["value"].isdigit():
            sizes.append(_SizeDefinition(offset, int(definition["value"]), where))
        else:
            # __AMDGCN_WAVEFRONT_SIZE is right in each device pass, but is always 64 in the host pass.
            sizes.append(_SizeDefinition(offset, 64, where & ~passes_32))
            sizes.append(_SizeDefinition(offset, 32, where & passes_32))
    return sizes_by_name


def _host_device_mismatch(file: RocmFile, name: str, sizes: list[_SizeDefinition]) -> Problem | None:
    """Report the first definition whose size in the host pass differs from the size on some arch."""
    space = file.space
    known_archs = passes_with_32_lanes(space) | passes_with_64_lanes(space)
    for host_size in sizes:
        if not host_size.where & space.host:
            continue
        other_lanes = 32 if host_size.lanes == 64 else 64
        differing_passes = union(size.where for size in sizes if size.lanes == other_lanes) & known_archs
        if not differing_passes:
            continue
        evidence = _evidence_of_host_use(file, name, host_size.offset)
        if evidence:
            arch = newest_arch(space, differing_passes)
            message = f"{name} is {host_size.lanes} in the host pass and {other_lanes} on {arch}; {evidence}"
            suggestion = "use it in device code only, and ask hipDeviceProp_t::warpSize on the host"
            return file.problem(host_size.offset, message, suggestion)
    return None


def _evidence_of_host_use(file: RocmFile, name: str, definition_offset: int) -> str | None:
    """Describe the evidence that host code uses a warp size, or return None. Use in device code alone is harmless."""
    scope = file.scope
    for path in dict.fromkeys([scope.path, *_includers(file.project, scope.path)]):
        line = _line_of_host_use(file.project, path, name)
        if line:
            return f"host code uses it at {path}:{line}"

    # No use was found. But an `#if __HIP_DEVICE_COMPILE__` around the definition gives the host a value on purpose,
    # which suggests that host code needs one.
    branch = scope.source.branch_at(definition_offset)
    if branch and any("__HIP_DEVICE_COMPILE__" in scope.tokens(sibling) for sibling in branch.chain.branches):
        return "the host is given a value of its own"
    return None


def _includers(project: Project, header: str) -> list[str]:
    """List the files that include a header, directly or not."""
    graph = project.includes
    # `reach` and `bits` both return a set of files as a bit mask.
    return [path for path in project.index.lines if graph.reach([path]) & graph.bits([header])]


def _line_of_host_use(project: Project, path: str, name: str) -> int | None:
    """Find the first line where a host function in some file uses a name."""
    if name.encode() not in project.read_or_skip(path):
        return None
    try:
        file = RocmFile(project.scope(path))
        for use, _ in file.matches(re.compile(rf"\b{name}\b"), project.space.host):
            if file.code.block_at(use.start()).side is ExecutionSpace.HOST:
                return file.scope.source.line_at(use.start())
    except BadInput:
        pass  # an unreadable file is reported when it is checked itself
    return None
