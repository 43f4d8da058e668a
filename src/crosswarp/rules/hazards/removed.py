"""Macros and constants that a supported ROCm or torch no longer has."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from crosswarp.backends import ROCM
from crosswarp.findings import Finding
from crosswarp.preprocessor.code import ExecutionSpace
from crosswarp.preprocessor.configurations import union
from crosswarp.rules.hazards.rocm_file import File
from crosswarp.rules.misspellings import may_be_defined
from crosswarp.versions import Range, Version

_RULE = "removed-macro"


class Removal(NamedTuple):
    since: str
    """The first ROCm without it."""
    instead: str
    excuses: tuple[str, ...]
    """Words that show a chain which tests it to have a way without it."""


_WAVEFRONT = Removal("7.2", "warpSize at run time, or `defined(__GFX9__)` in device code", ("defined",))
_MACROS = {
    "__AMDGCN_WAVEFRONT_SIZE": _WAVEFRONT,
    "__AMDGCN_WAVEFRONT_SIZE__": _WAVEFRONT,
    "__HIP_PLATFORM_HCC__": Removal(
        "6.0", "__HIP_PLATFORM_AMD__", ("__HIP_PLATFORM_AMD__", "USE_ROCM", "__HIPCC__", "__HIP__")
    ),
}
_MACRO = re.compile(rf"\b(?:{'|'.join(_MACROS)})\b")
_ALIAS = re.compile(r"#[ \t]*define[ \t]+(\w+)[ \t(]+(C10_WARP_SIZE|warpSize)[ \t)]*[\r\n]")
_IN_TEMPLATE = re.compile(r"\w<[\w\s:,*/]*$"), re.compile(r"[\w\s:,*/]*>\s*(?:<<<|\()")
_NEEDS_CONSTANT = re.compile(r"\b(?:constexpr|static_assert|__launch_bounds__)\b[^;{]*$|\b__shared__\b[^;=]*\[[^;\]]*$")
_TORCH_WITHOUT_CONSTANT = "2.9"


def _from(file: File, version: str) -> int:
    steps = file.space.toolkits[ROCM].steps.items()
    return union(mask for span, mask in steps if span.first >= Version.parse(version))


def removed_macros(file: File) -> Iterator[Finding]:
    if b"__AMDGCN_WAVE" not in file.data and b"_PLATFORM_HCC" not in file.project.index.lines.get(file.path, b""):
        return
    source = file.scope.source
    for match in _MACRO.finditer(file.code.text):
        name, (since, instead, excuses), offset = match[0], _MACROS[match[0]], match.start()
        branch = source.branch_at(offset)
        chain = branch.chain.branches if branch and offset < branch.directive.end else []
        if any(not set(excuses).isdisjoint(file.scope.tokens(one)) for one in chain):
            continue
        if file.maybe_on_rocm(offset) & _from(file, since) and not may_be_defined(file.project, name):
            yield file.hazard(offset, _RULE, f"ROCm {since} and later don't define {name}", instead)


def removed_constants(file: File) -> Iterator[Finding]:
    """They still exist, but can no longer stand where the compiler needs a constant."""
    is_torch = file.project.index.is_defined("C10_WARP_SIZE")
    if b"warpSize" not in file.data and (is_torch or b"C10_WARP_SIZE" not in file.data):
        return
    code, matrix = file.code, file.project.matrix
    builds = [build for build in (matrix.support, *matrix.downstream.values()) if build.toolkit(ROCM)]
    has_new_torch = any(_reaches(build.torch, _TORCH_WITHOUT_CONSTANT) for build in builds)
    aliases = {match[1]: match[2] for match, _ in file.matches(_ALIAS)}
    names = re.compile(rf"(?<![.>:\w])(?:{'|'.join(['warpSize', 'C10_WARP_SIZE', *aliases])})\b")
    for match, where in file.matches(names):
        name, offset = aliases.get(match[0], match[0]), match.start()
        if not _needs_constant(file, match):
            continue
        if name == "warpSize":
            is_own = re.search(r"\b(?:int|unsigned|auto|\w+_t|define)\s+warpSize\b", code.text)
            if where & _from(file, "7.0") and not is_own:
                message = "from ROCm 7.0, warpSize is no constant expression"
                yield file.hazard(offset, _RULE, message, "64 under `defined(__GFX9__)`, else 32, in device code")
        elif (
            has_new_torch
            and not is_torch
            and code.block_at(offset).side in (ExecutionSpace.HOST, ExecutionSpace.OUTSIDE)
        ):
            message = f"from torch {_TORCH_WITHOUT_CONSTANT}, {name} is no constant on ROCm outside device code"
            yield file.hazard(offset, _RULE, message, "at::cuda::warp_size() on the host, at run time")


def _needs_constant(file: File, match: re.Match[str]) -> bool:
    if directive := file.code.directive_at(match.start()):
        return directive.keyword in ("if", "elif") and "defined" not in file.scope.source.body(directive)
    text, before = file.code.text, (file.statement_start(match.start()), match.start())
    is_argument = _IN_TEMPLATE[0].search(text, *before) and _IN_TEMPLATE[1].match(text, match.end())
    return bool(is_argument or _NEEDS_CONSTANT.search(text, *before))


def _reaches(versions: Range, version: str) -> bool:
    return versions.high is None or versions.high > (*Version.parse(version), 0, 0)
