"""Finds the settings through which a build's scripts seem to be steered. They are for hints, never for verdicts."""

import re
from collections.abc import Mapping

from crosswarp.sources.named_archs import fixed_archs_in

_NAME = r"([A-Za-z_]\w*)"
# The ways in which a script takes a value from outside, the surest first.
_READS = (
    re.compile(rf"""(?:environ(?:\.get\(|\[)|getenv\()\s*["']{_NAME}|\bENV\{{{_NAME}"""),  # Python, and CMake
    re.compile(rf"\b(?:set|SET)\(\s*{_NAME}[^()]*\bCACHE\b|\b(?:option|OPTION)\(\s*{_NAME}"),  # CMake's settings
    re.compile(rf"\bDEFINED\s+{_NAME}"),
    re.compile(rf"^[ \t]*{_NAME}[ \t]*\?=|\$\{{{_NAME}:?[-=]", re.MULTILINE),  # a default, in make or in a shell
)
# `GPU_ARCHS`, `COMPUTE_CAPABILITY`, `AMDGPU_TARGETS` or `SMS`, but not `SEARCH_PATH`.
_ABOUT_ARCHS = re.compile(r"(?:^|_|CUDA)ARCH(?:S|ITECTURES?)?(?:_|$)|CAPABILIT|GPU_TARGET|(?:^|_)(?:COMPUTE|SMS?)$")
_ABOUT_BUILDING = re.compile(
    r"FORCE_\w*BUILD|SKIP_\w*BUILD|FROM_SOURCE|PRECOMPILED|PREBUILT|CUDA_EXT|(?:USE|WITH)_CUDA"
)
_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)


def arch_variables(scripts: Mapping[str, str]) -> dict[str, str]:
    """Map each variable that seems to choose the archs to a script that reads it. `scripts` has texts by path."""
    return _variables(scripts, _ABOUT_ARCHS)


def build_switches(scripts: Mapping[str, str]) -> list[str]:
    """List the variables that seem to decide whether GPU code is compiled at all, as `MAMBA_FORCE_BUILD` does."""
    return list(_variables(scripts, _ABOUT_BUILDING))


def scripts_fixing_archs(scripts: Mapping[str, str]) -> list[str]:
    return [path for path, text in scripts.items() if fixed_archs_in(_COMMENT.sub("", text))]


def _variables(scripts: Mapping[str, str], wanted: re.Pattern[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for way in _READS:
        for path, text in scripts.items():
            for match in way.finditer(text):
                name = match[match.lastindex or 0]
                if wanted.search(name.upper()):
                    found.setdefault(name, path)
    return found
