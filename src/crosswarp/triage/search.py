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
    """Two positions in the history. The culprit is after `last_pass`, and no later than `first_failure`."""

    last_pass: int
    """The last position that passes. If none does, the one before the start of the search."""
    first_failure: int
    """The first position after `last_pass` that has the same failure."""

    @property
    def has_gap(self) -> bool:
        """Tell whether any commit lies between the two."""
        return self.first_failure - self.last_pass > 1


def allowed_tries(commit_count: int) -> int:
    """Count the tries that a search of this many commits may take."""
    plain_bisection = (commit_count - 1).bit_length()  # log2, rounded up
    return plain_bisection + SPARE_TRIES


def find_bounds(result_kinds: Mapping[int, ResultKind], start: int) -> Bounds:
    """Work out where the culprit must be, from what was seen at the positions from `start` on.

    For example, {2: PASS, 4: OTHER, 6: SAME_FAILURE, 9: SAME_FAILURE} gives Bounds(last_pass=2, first_failure=6).
    """
    passes = [position for position, kind in result_kinds.items() if kind is ResultKind.PASS]
    last_pass = max(passes, default=start - 1)
    failures = [position for position, kind in result_kinds.items() if kind is ResultKind.SAME_FAILURE]
    first_failure = min(position for position in failures if position > last_pass)
    return Bounds(last_pass, first_failure)


def split(weights: Sequence[float], tries_left: int) -> int:
    """Pick the index of the commit to try, given the weights of those that may be the culprit.

    The pick halves the weight as evenly as possible, under one limit: whether it passes or fails, plain bisection must
    be able to search the remaining commits in the tries that are left. For example, the weights [1, 1, 1, 1, 1, 30, 1]
    with 5 tries left give the index 4, just before the heavy commit.
    """
    # First work out which indexes the limit allows.
    count = len(weights)
    searchable_later = 2 ** max(tries_left - 1, 0)  # how many commits plain bisection can search after this try
    half_count = (count + 1) // 2  # no try can leave fewer, even if the tries have run out
    max_remaining = max(searchable_later, half_count)
    # If the commit at `index` fails, `index + 1` are left. If it passes, `count - index - 1` are.
    # The last one is known to fail, so it is never tried.
    lowest_index = max(0, count - max_remaining - 1)
    highest_index = min(count - 2, max_remaining - 1)

    # Then take the two indexes on either side of half the weight, clamp them to the limit, and pick the closer one.
    running_totals = list(accumulate(weights))
    half = running_totals[-1] / 2
    middle = bisect_left(running_totals, half)
    candidates = [min(max(index, lowest_index), highest_index) for index in (middle - 1, middle)]
    return min(candidates, key=lambda index: abs(running_totals[index] - half))


def step_around(last_pass: int, first_failure: int, other_causes: Mapping[int, object]) -> int | None:
    """Pick the position to try between a pass and the failure, where some commits fail for other reasons.

    `other_causes` gives those commits' causes, by position. The pick is the middle of the newest untried range.
    A range with one cause at both ends is taken to have it throughout, since trying each commit would cost a build.
    None if no range is left. For example, with a pass at 0 and the failure at 20:

        {10: "a"}             15, the middle of 10 to 20
        {10: "a", 19: "a"}    5, because 10 to 19 is taken to fail with "a" throughout
    """
    ranges = list(pairwise([last_pass, *sorted(other_causes), first_failure]))
    for older, newer in reversed(ranges):
        if newer - older <= 1:  # no commit lies between them
            continue
        has_one_cause = older in other_causes and newer in other_causes and other_causes[older] == other_causes[newer]
        if not has_one_cause:
            return (older + newer) // 2
    return None
