"""The rule `short-shuffle`: a reduction that covers only 32 of the 64 lanes (threads) in a wave, AMD's warp.

    for (int step = 16; step > 0; step /= 2)
        sum += __shfl_down(sum, step);

Each shuffle reads a value from the lane that is `step` lanes away. We call the series of steps, here 16, 8, 4, 2, 1, a
*ladder*. It is written as a loop, or unrolled. A ladder is *short* if its longest step is 16: that sums up 32 lanes, so
the two halves of a wave are never combined, and the result is silently wrong.

`where` is the mask of the ROCm configurations that compile a shuffle.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from crosswarp.rules.checked_file import CheckedFile
from crosswarp.rules.hazards.rocm_file import RocmFile, rocm_file
from crosswarp.rules.hazards.waves import is_wave_size, newest_arch, passes_with_64_lanes, treats_wave_as_two_warps
from crosswarp.rules.model import Problem

_LONGEST_STEP_FOR_32_LANES = 16

# A call up to its bracket: `__shfl_xor_sync(`, or a wrapper such as `WARP_SHFL_DOWN<float>(`.
_SHUFFLE = re.compile(r"(?:shfl_(?:xor|down|up)|SHFL_(?:XOR|DOWN|UP))\w*+\s*(?:<[^<>()]*+>\s*)?\(")
_LOOP = re.compile(
    r"""
    \bfor\s*\( [\w\s]*?                                        # for (int
    (?P<variable>\w+) \s*=\s* (?P<first>\w+(?:\s*/\s*2)?) \s*; # step = WARP_SIZE / 2;
    (?P<test>[^;]*) ;                                          # step > 0;
    (?P<change>[^;()]*) \)                                     # step >>= 1)
    """,
    re.VERBOSE,
)
# The loop's update: `step >>= 1` or `step /= 2` halves, and `step <<= 1` or `step *= 2` doubles.
_HALVES = re.compile(r">>|/")
_DOUBLES = re.compile(r"<<|\*")
# `step > 0`, `step != 0`, `step >= 1` or just `step`.
_DOWN_TO_ONE = re.compile(r"\s*\w+\s*(?:(?:>|!=)\s*0|>=\s*1)?\s*")
# `step < 32` or `step <= 16`.
_UP_TO_BOUND = re.compile(r"\s*\w+\s*(?P<op><=?)\s*(?P<bound>\w+)\s*")


class _Arguments(Struct, frozen=True):
    """The last two arguments in `__shfl_down_sync(mask, value, step, width)`, as source text. None if left out."""

    step: str | None = None
    width: str | None = None


def check(checked: CheckedFile) -> Iterator[Problem]:
    """Report the first short ladder in each function."""
    # A cheap test for `shfl_` and `SHFL_`, before the file is lexed.
    if not checked.code_mentions(b"hfl_", b"HFL_"):
        return
    file = rocm_file(checked)
    finished_functions = set()  # those in which a short ladder that is surely compiled has been found
    for shuffle, where in file.matches(_SHUFFLE, passes_with_64_lanes(file.space)):
        offset = shuffle.start()
        function = file.code.function_at(offset)
        if function in finished_functions or not _is_in_short_ladder(file, shuffle, where):
            continue
        # A shuffle under an unknown `#if` must not hide a later shuffle that is always compiled, so keep looking.
        if file.surely_compiled(offset):
            finished_functions.add(function)
        if not treats_wave_as_two_warps(file, where):
            message = f"these shuffles reach across 32 lanes, and a wave on {newest_arch(file.space, where)} has 64"
            suggestion = "start at `warpSize / 2`; or, for groups of 32 lanes, pass 32 as the width"
            yield file.problem(offset, message, suggestion)


def _is_in_short_ladder(file: RocmFile, shuffle: re.Match[str], where: int) -> bool:
    """Tell whether a shuffle is meant for the whole wave, and belongs to a ladder whose longest step is 16."""
    offset = shuffle.start()
    if file.code.text.endswith((".", "->"), 0, offset):
        return False  # a method of a cooperative group, which sets the width itself
    arguments = _arguments(file, shuffle)
    if not arguments.step:
        return False
    # An explicit width other than the wave size shows that the author wants smaller groups.
    if arguments.width is not None and not is_wave_size(file, arguments.width, offset, where):
        return False

    start, end = file.code.function_at(offset)
    if arguments.step.isdigit():
        # An unrolled ladder. Report it at its step of 16, if steps of 8 and 4 confirm that it is a ladder.
        steps = _steps_in(file, start, end)
        return arguments.step == "16" and steps.issuperset(("8", "4")) and "32" not in steps

    # The step is a variable, so the last loop over it before the shuffle gives its values.
    loops = _loops_in(file, start, end).get(arguments.step, [])
    loops_before = bisect_right(loops, offset, key=re.Match.end)  # how many `for (...)` heads end before the shuffle
    if loops_before == 0:
        return False
    return _longest_step(file, loops[loops_before - 1], offset, where) == _LONGEST_STEP_FOR_32_LANES


def _arguments(file: RocmFile, shuffle: re.Match[str]) -> _Arguments:
    arguments = file.code.arguments(shuffle.end() - 1)
    has_mask = "sync" in shuffle[0].lower()
    # The arguments are (mask, value, step, width). Only the `_sync` functions have the mask.
    after_value = arguments[2:] if has_mask else arguments[1:]
    return _Arguments(*after_value[:2])


def _longest_step(file: RocmFile, loop: re.Match[str], offset: int, where: int) -> int | None:
    """Find the largest value of a loop's variable, or None if the loop is no ladder or its bound is unknown.

    It is 16 for both `for (s = 32 / 2; s > 0; s >>= 1)` and `for (s = 1; s < 32; s *= 2)`.
    """
    bound = _UP_TO_BOUND.fullmatch(loop["test"])
    if _HALVES.search(loop["change"]) and _DOWN_TO_ONE.fullmatch(loop["test"]):
        word, slash, _ = loop["first"].partition("/")
        is_halved = bool(slash)  # the loop starts at `word / 2`
    elif _DOUBLES.search(loop["change"]) and bound:
        word = bound["bound"]
        is_halved = bound["op"] == "<"  # with `step < 32`, the last step is 16
    else:
        return None
    number = file.constants.number(word, offset, where)
    if number and is_halved:
        return number // 2
    return number


# The next two functions are called for each shuffle in a C++ function, so they cache their last result.


@lru_cache(maxsize=1)
def _loops_in(file: RocmFile, start: int, end: int) -> dict[str, list[re.Match[str]]]:
    """Collect a function's loops, by their variable."""
    loops: dict[str, list[re.Match[str]]] = {}
    for loop in _LOOP.finditer(file.code.text, start, end):
        loops.setdefault(loop["variable"], []).append(loop)
    return loops


@lru_cache(maxsize=1)
def _steps_in(file: RocmFile, start: int, end: int) -> set[str | None]:
    """Collect the steps of a function's shuffles."""
    return {_arguments(file, shuffle).step for shuffle in _SHUFFLE.finditer(file.code.text, start, end)}
