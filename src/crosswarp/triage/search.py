"""Which commit to try next. Pure.

Commits are positions on the first-parent line, oldest first. The answer is the first position that fails.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

from crosswarp.triage.evidence import Mark

SPARE_TRIES = 2
"""What following the weights may cost, at worst, over plain bisection."""


def allowance(count: int) -> int:
    return (count - 1).bit_length() + SPARE_TRIES


def bounds(marks: Mapping[int, Mark], start: int) -> tuple[int, int]:
    """The last pass, or else the position before `start`; and the first same failure after it."""
    low = max((at for at, mark in marks.items() if mark is Mark.PASSES), default=start - 1)
    return low, min(at for at, mark in marks.items() if mark is Mark.SAME and at > low)


def split(weights: Sequence[float], tries: int) -> int:
    """The index that best halves the weight, of those that leave a range which `tries - 1` more can finish."""
    count = len(weights)
    most = max(1 << max(tries - 1, 0), (count + 1) // 2)
    totals = list(accumulate(weights))
    half = totals[-1] / 2
    middle = bisect_left(totals, half)
    first, last = max(0, count - most - 1), min(count - 2, most - 1)
    near = {min(max(index, first), last) for index in (middle - 1, middle)}
    return min(sorted(near), key=lambda index: abs(totals[index] - half))


def around(low: int, high: int, others: Mapping[int, object]) -> int | None:
    """The next try between a pass and the failure, where `others` fail for other reasons, given as their causes.

    A stretch with one cause at both ends is taken to have it throughout: trying all of it would cost a build each.
    """
    ends = [low, *sorted(others), high]
    gaps = [(a, b) for a, b in pairwise(ends) if b - a > 1 and others.get(a, a) != others.get(b, b)]
    return sum(gaps[-1]) // 2 if gaps else None
