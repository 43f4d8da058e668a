"""The arithmetic of a weighted bisection, which picks the commit to try next. It runs nothing.

A commit is a position in the first-parent history, oldest first. The culprit is the first position that fails.
Plain bisection halves the number of commits. This halves their weight, which is how likely each is to be the culprit:

    position    1   2   3   4   5   6   7       0 passes, and 7 fails
    weight      1   1   1   1   1  30   1

It tries 5, which passes, and then 6, which fails: two tries, where plain bisection takes three.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from crosswarp.triage.evidence import ResultKind

SPARE_TRIES = 2
"""How many more tries than plain bisection it may take at worst, when the weights mislead."""


class Bounds(NamedTuple):
    """The culprit is after `low`, and no later than `high`."""

    low: int
    """The last position that passes. If none does, the one before the start of the search."""
    high: int
    """The first position after `low` that has the same failure."""

    @property
    def has_gap(self) -> bool:
        """Tell whether any commit lies between the two."""
        return self.high - self.low > 1


def allowed_tries(commits: int) -> int:
    """Count the tries that a search of this many commits may take."""
    plain_bisection = (commits - 1).bit_length()  # log2, rounded up
    return plain_bisection + SPARE_TRIES


def find_bounds(result_kinds: Mapping[int, ResultKind], start: int) -> Bounds:
    """Work out where the culprit must be, from what was seen at the positions from `start` on."""
    passes = [position for position, kind in result_kinds.items() if kind is ResultKind.PASS]
    low = max(passes, default=start - 1)
    failures = [position for position, kind in result_kinds.items() if kind is ResultKind.SAME_FAILURE]
    high = min(position for position in failures if position > low)
    return Bounds(low, high)


def split(weights: Sequence[float], tries_left: int) -> int:
    """Pick the index of the commit to try, given the weights of those that may be the culprit.

    The pick halves the weight as evenly as possible, under one limit: whether it passes or fails, plain bisection must
    be able to search the remaining commits in the tries that are left.
    """
    count = len(weights)
    finishable = 2 ** max(tries_left - 1, 0)  # how many commits plain bisection can search after this try
    half_count = (count + 1) // 2  # no try can leave fewer, even if the tries have run out
    max_remaining = max(finishable, half_count)
    # If the commit at `index` fails, `index + 1` are left. If it passes, `count - index - 1` are.
    # The last one is known to fail, so it is never tried.
    lowest = max(0, count - max_remaining - 1)
    highest = min(count - 2, max_remaining - 1)

    running_totals = list(accumulate(weights))
    half = running_totals[-1] / 2
    middle = bisect_left(running_totals, half)
    candidates = [min(max(index, lowest), highest) for index in (middle - 1, middle)]
    return min(candidates, key=lambda index: abs(running_totals[index] - half))


def step_around(low: int, high: int, other_causes: Mapping[int, object]) -> int | None:
    """Pick the position to try between a pass and the failure, where some commits fail for other reasons.

    `other_causes` gives those commits' causes, by position. The pick is the middle of the newest untried range.
    A range with one cause at both ends is taken to have it throughout, since trying each commit would cost a build.
    None if no range is left.
    """
    ranges = list(pairwise([low, *sorted(other_causes), high]))
    for older, newer in reversed(ranges):
        if newer - older <= 1:
            continue
        has_one_cause = older in other_causes and newer in other_causes and other_causes[older] == other_causes[newer]
        if not has_one_cause:
            return (older + newer) // 2
    return None
