"""The rule `narrow-ballot`: a ballot has one bit for each of 64 lanes, and the code keeps only 32 of them.

A ballot is the result of a call such as `__ballot_sync`: a bit mask with one bit for each thread (lane) of a wave,
which is AMD's name for a warp. Code that is written for NVIDIA's 32 lanes loses the upper half in two ways:

    unsigned votes = __ballot(x);    // drops the bits of lanes 32 to 63
    votes & (1u << lane)             // overflows for those lanes

`where` is the mask of the ROCm configurations that compile a match.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from crosswarp.rules.checked_file import CheckedFile
from crosswarp.rules.hazards.rocm_file import RocmFile, rocm_file
from crosswarp.rules.hazards.waves import NARROW_TYPE, newest_arch, passes_with_64_lanes, treats_wave_as_two_warps
from crosswarp.rules.model import Problem

_BALLOT = re.compile(r"(?:__ballot(?:_sync)?|__activemask|WARP_BALLOT)\s*\(")
# A ballot that is assigned to a 32-bit variable, or passed to a 32-bit function.
_NARROWED_BALLOT = re.compile(
    rf"""
    (?:
        (?<!\w) (?<!long[ ]) {NARROW_TYPE} \s+ (?:const\s+)? \w+ \s*=  # unsigned votes =, but not long int votes =
      | \b__(?:popc|ffs|clz|brev) \s*\(                                # __popc(
    )
    \s* {_BALLOT.pattern}
    """,
    re.VERBOSE,
)
# `1 << lane` or `1u << (laneId`. The first lookbehind rules out `21 <<` and the cast `(uint64_t)1 <<`. The second rules
# out the cast `uint64_t(1 <<`.
_LANE_BIT = re.compile(r"(?<![\w)])(?<!\w\()1[uU]?\s*<<\s*\(?\s*(?P<lane>\w*[lL]ane\w*)")


def check(checked: CheckedFile) -> Iterator[Problem]:
    """Report the ballots that are cut to 32 bits, and the 32-bit shifts that pick a lane's bit out of one."""
    if not checked.code_mentions(b"_ballot", b"_BALLOT", b"__activemask"):
        return
    file = rocm_file(checked)
    passes_64 = passes_with_64_lanes(file.space)

    for ballot, where in file.matches(_NARROWED_BALLOT, passes_64):
        message = f"this keeps 32 bits of a ballot, and a wave on {newest_arch(file.space, where)} has 64 lanes"
        suggestion = "hold it in an `unsigned long long`, and count with `__popcll` or `__ffsll`"
        yield file.problem(ballot.start(), message, suggestion)

    for shift, where in file.matches(_LANE_BIT, passes_64):
        start, end = file.code.function_at(shift.start())
        # Such a shift matters only in a function with a ballot, and only if lane numbers can exceed 31.
        if _has_ballot(file, start, end) and not treats_wave_as_two_warps(file, where):
            message = f"this 32-bit shift overflows from lane 32 on, and {newest_arch(file.space, where)} has 64 lanes"
            yield file.problem(shift.start(), message, f"1ull << {shift['lane']}")


@lru_cache(maxsize=1)  # it is called for each shift in the same function
def _has_ballot(file: RocmFile, start: int, end: int) -> bool:
    return bool(_BALLOT.search(file.code.text, start, end))
