"""Narrows the first-parent history down to the commit where a failure starts, by running the failed step.

It differs from `git bisect` in three ways. Likely culprits are tried first (`suspects` weighs the commits, and
`search` picks one). Commits that fail with another error are stepped around. And no good commit need be known: the
search starts with the recent commits, and `look_further_back` widens it.

The caller calls `try_next` until it returns False, and then reads `bounds`.
"""

from collections.abc import Sequence

from crosswarp.results import Result
from crosswarp.triage import search
from crosswarp.triage.commit_runner import CommitRunner
from crosswarp.triage.evidence import Failure, ResultKind, find_dead_end
from crosswarp.triage.model import Need
from crosswarp.triage.suspects import Suspects

_FIRST_LOOKBACK = 31
"""How many commits back to look first, when none is known to have passed."""
_LOOKBACK_GROWTH = 4
"""How many times further back to look, each time that no pass is found."""

# The odds that the oldest commit of the search fails too, relative to the weight of all the other commits. If the
# environment has changed since the last pass (drift), the odds are first_failure, so the oldest commit is tried first.
# Otherwise they are last_pass: once any later commit passes, the oldest one need not be run at all.
_ODDS_THAT_START_FAILS = 0.03
_ODDS_THAT_START_FAILS_AFTER_DRIFT = 2


class Bisection:
    """The search for one failure's culprit.

    `mainline` is HEAD's first-parent history, oldest first, and a *position* is an index into it. `good_position` is
    where the step passed before this triage, if that is known. Results are read from the runner's evidence, so runs
    that were made for another purpose count too.
    """

    def __init__(
        self,
        runner: CommitRunner,
        failure: Failure,
        suspects: Suspects,
        mainline: Sequence[str],
        *,
        good_position: int | None,
        environment_changed: bool,
    ) -> None:
        self._runner = runner
        self._failure = failure
        self._suspects = suspects
        self._mainline = mainline
        self._positions = {commit: position for position, commit in enumerate(mainline)}
        self._head_position = len(mainline) - 1

        self.start = max(0, self._head_position - _FIRST_LOOKBACK)
        """The oldest position that the search covers."""
        if good_position is not None:
            self.start = good_position
        self._tries_left = search.allowed_tries(len(mainline) - self.start)
        self._odds_that_start_fails = _ODDS_THAT_START_FAILS
        if environment_changed:
            self._odds_that_start_fails = _ODDS_THAT_START_FAILS_AFTER_DRIFT

    def results_by_position(self) -> dict[int, Result]:
        """Give the most informative result of each commit that was tried, by position."""
        ignore_cached = self._is_cache_stale()
        tried = {}
        for position, results in self._all_results().items():
            result = self._most_informative(results, ignore_cached)
            if result:
                tried[position] = result
        return tried

    def bounds(self) -> search.Bounds:
        """Work out between which positions the culprit must be."""
        result_kinds = {}
        for position, result in self.results_by_position().items():
            if position >= self.start:
                result_kinds[position] = self._failure.classify(result)
        result_kinds[self._head_position] = ResultKind.SAME_FAILURE  # or there would be no search
        return search.find_bounds(result_kinds, self.start)

    def has_found_a_pass(self) -> bool:
        """Tell whether any commit within the search has passed. Until one has, `last_pass` lies before the start."""
        return self.bounds().last_pass >= self.start

    def other_failures_in_range(self) -> dict[int, Result]:
        """Give the results between the bounds, oldest first. Those commits fail for another reason, or can't run."""
        last_pass, first_failure = self.bounds()
        tried = self.results_by_position()
        return {position: tried[position] for position in sorted(tried) if last_pass < position < first_failure}

    def try_next(self) -> bool:
        """Try one more commit. Return False if no commit would narrow the range."""
        position = self._choose()
        if position is None:
            return False
        self._try(position)
        return True

    def look_further_back(self) -> bool:
        """Widen a search that found no pass, and try one more commit. Return False once all history is sampled."""
        if self.start > 0:
            lookback = _LOOKBACK_GROWTH * max(1, self._head_position - self.start)
            self.start = max(0, self._head_position - lookback)
            self._tries_left = search.allowed_tries(len(self._mainline) - self.start)
            self._try(self.start)
            return True

        # The search has reached the repository's first commit without a pass. But the step may have been fixed later
        # and then broken again, so try HEAD~1, HEAD~2, HEAD~4 and so on.
        tried = self.results_by_position()
        distance = 1
        while distance <= self._head_position:
            if self._head_position - distance not in tried:
                self._try(self._head_position - distance)
                return True
            distance *= 2
        return False

    def _choose(self) -> int | None:
        """Pick the position to try next. None if no untried commit would narrow the range."""
        bounds = self.bounds()
        other_causes = {}
        for position, result in self.other_failures_in_range().items():
            other_causes[position] = result.cause.fingerprint if result.cause else result.reason
        if other_causes:
            return search.step_around(bounds.last_pass, bounds.first_failure, other_causes)
        if not bounds.has_gap:
            return None

        # Weigh the commits after the last pass. The start has a weight of its own, since it may have no parent to diff.
        first_suspect = max(bounds.last_pass, self.start) + 1
        weights = self._suspects.weigh(self._mainline[first_suspect : bounds.first_failure + 1])
        if bounds.last_pass < self.start:  # nothing has passed yet, so the start itself may fail
            weights.insert(0, sum(weights) * self._odds_that_start_fails)
        # weights[0] is that of the position after `last_pass`.
        return bounds.last_pass + 1 + search.split(weights, self._tries_left)

    def _try(self, position: int) -> None:
        """Run the failed step at a position, until it gives an informative result or more runs are pointless."""
        self._tries_left -= 1
        commit = self._mainline[position]
        while position not in self.results_by_position():
            self._runner.run([Need(commit, self._failure.variant, self._failure.step, fresh=self._is_cache_stale())])

    def _all_results(self) -> dict[int, Sequence[Result]]:
        """Give every result of the failed step, by position."""
        evidence = self._runner.evidence
        by_position = {}
        for result in evidence.results:
            if result.commit and result.commit in self._positions:
                by_position[self._positions[result.commit]] = evidence.of_failed_step(self._failure, result.commit)
        return by_position

    def _is_cache_stale(self) -> bool:
        """Tell whether a commit has both a cached pass and this failure.

        If so, something has changed that the cache keys don't cover, and no cached pass can be trusted.
        """
        for results in self._all_results().values():
            has_cached_pass = any(result.cached for result in results)
            if has_cached_pass and any(self._failure.is_reproduced_by(result) for result in results):
                return True
        return False

    def _most_informative(self, results: Sequence[Result], ignore_cached: bool) -> Result | None:
        """Pick one result of a commit: the same failure, else another failure, else a pass.

        With none of those, pick the result that shows that the step can't run there. None means "run it again".
        """
        informative = [result for result in results if self._failure.is_informative(result)]
        if ignore_cached:
            informative = [result for result in informative if not result.cached]
        for kind in (ResultKind.SAME_FAILURE, ResultKind.OTHER, ResultKind.PASS):
            for result in informative:
                if self._failure.classify(result) is kind:
                    return result
        return find_dead_end(results, self._failure)
