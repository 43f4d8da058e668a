"""Narrows the first-parent history down to the commit where a failure starts."""

from collections.abc import Sequence

from crosswarp.results import Result
from crosswarp.triage import search
from crosswarp.triage.commit_runner import CommitRunner
from crosswarp.triage.evidence import Failure, Mark, obstacle
from crosswarp.triage.model import Need
from crosswarp.triage.suspects import Suspects

FIRST_REACH = 31
"""How far back to look first, when no commit is known to have passed."""

_GOOD_FAILS = 0.03
_GOOD_FAILS_IF_MOVED = 2
"""The odds that the oldest commit fails too. So it is tried first if the environment has moved, and else only if the
search leads there: a parent that passes says all that it would."""


class Bisection:
    def __init__(
        self,
        lab: CommitRunner,
        failure: Failure,
        suspects: Suspects,
        line: Sequence[str],
        good: int | None,
        moved: bool,
    ) -> None:
        self.lab, self.failure, self.suspects, self.line = lab, failure, suspects, line
        self.start = max(0, len(line) - 1 - FIRST_REACH) if good is None else good
        self._odds = _GOOD_FAILS_IF_MOVED if moved else _GOOD_FAILS
        self._tries = search.allowance(len(line) - self.start)
        self._places = {commit: at for at, commit in enumerate(line)}

    @property
    def _tried(self) -> dict[int, Sequence[Result]]:
        evidence = self.lab.evidence
        commits = {result.commit for result in evidence.results if result.commit and result.commit in self._places}
        return {self._places[c]: evidence.of(c, self.failure.variant, self.failure.step) for c in commits}

    @property
    def _cache_is_stale(self) -> bool:
        """A cached pass did not hold up, so something that the cache can't see has moved."""
        return any(any(r.cached for r in rs) and any(map(self.failure.shows_in, rs)) for rs in self._tried.values())

    @property
    def results(self) -> dict[int, Result]:
        """The most telling result of each commit that was tried."""
        found, failure, stale = {}, self.failure, self._cache_is_stale
        for at, results in self._tried.items():
            telling = [r for r in results if failure.is_told_by(r) and not (stale and r.cached)]
            best = min(telling, key=lambda r: (r.status.is_good, not failure.shows_in(r)), default=None)
            if best := best or obstacle(results, failure):
                found[at] = best
        return found

    def bounds(self) -> tuple[int, int]:
        marks = {at: self.failure.mark(result) for at, result in self.results.items()}
        marks[len(self.line) - 1] = Mark.SAME
        return search.bounds({at: mark for at, mark in marks.items() if at >= self.start}, self.start)

    def others(self) -> dict[int, Result]:
        """The commits within the bounds that fail for another reason."""
        low, high = self.bounds()
        return {at: result for at, result in sorted(self.results.items()) if low < at < high}

    def step(self) -> bool:
        """Tries one more commit. False if none would tell more."""
        low, high = self.bounds()
        if others := self.others():
            causes = {at: result.cause.fingerprint if result.cause else result.reason for at, result in others.items()}
            choice = search.around(low, high, causes)
        else:
            choice = self._likeliest(low, high) if high - low > 1 else None
        if choice is not None:
            self.attempt(choice)
        return choice is not None

    def _likeliest(self, low: int, high: int) -> int:
        weights = self.suspects.weigh(self.line[max(low, self.start) + 1 : high + 1])
        if low < self.start:
            weights.insert(0, sum(weights) * self._odds)
        return low + 1 + search.split(weights, self._tries)

    def attempt(self, at: int) -> None:
        self._tries -= 1
        while at not in self.results:
            self.lab.run([Need(self.line[at], self.failure.variant, self.failure.step, fresh=self._cache_is_stale)])

    def reach_back(self) -> bool:
        """Widens a search that found no pass. False once all of the history has been sampled."""
        last = len(self.line) - 1
        if self.start:
            self.start = max(0, last - 4 * max(1, last - self.start))
            self._tries = search.allowance(len(self.line) - self.start)
            self.attempt(self.start)
            return True
        # The failure may have come, gone and come again.
        tried = self.results
        samples = [at for power in range(last.bit_length()) if (at := last - (1 << power)) not in tried]
        if samples:
            self.attempt(samples[0])
        return bool(samples)
