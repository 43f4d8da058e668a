"""What the results so far say about a step at a commit. Pure."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum, auto

import msgspec

from crosswarp.explain.cause import Cause, CauseKind, essence
from crosswarp.matrix.model import AUDIT, BUILD
from crosswarp.results import Result, Status

REPEATS = 3
"""With one run, a flaky step gets an innocent commit blamed."""

_REPEATABLE = (CauseKind.COMPILE, CauseKind.LINK, CauseKind.TOOLCHAIN)
_TEST_TARGET = re.compile(r"(?<![a-z])(?:tests?|check)(?![a-z])")
"""As in `make: *** [Makefile:3: check] Error 1`."""
_ECHOING = ("undeclared", "missing-header", "no-matching-call", "argument-count")


class Mark(Enum):
    PASSES = auto()
    SAME = auto()
    OTHER = auto()
    """It fails for another reason, or can't run, which may hide either answer."""


class Failure(msgspec.Struct, frozen=True, kw_only=True):
    variant: str
    step: str
    cause: Cause
    baseline: str | None = None
    """What a benchmark was found slower than."""

    @property
    def is_memory(self) -> bool:
        return self.cause.rule == "out-of-memory"

    @property
    def is_of_tests(self) -> bool:
        """Whether a test may be what failed. A build may run tests too."""
        if self.step not in (BUILD, AUDIT) or self.cause.kind is CauseKind.TEST:
            return True
        return self.cause.kind is CauseKind.UNKNOWN and bool(_TEST_TARGET.search(self.cause.message))

    @property
    def repeats(self) -> int:
        """How often a pass must be seen. A compiler's own error doesn't come and go; anything else may."""
        return 1 if self.step in (BUILD, AUDIT) and self.cause.kind in _REPEATABLE else REPEATS

    def shows_in(self, result: Result) -> bool:
        if not result.cause or result.step != self.step:
            return False
        if self.is_memory:
            return ran_out_of_memory(result)
        return result.cause.fingerprint == self.cause.fingerprint or _is_echo(result.cause, self.cause)

    def is_absent_in(self, result: Result) -> bool:
        """Timings with no verdict, or against another baseline, don't show that a slowdown has gone."""
        if self.baseline:
            return result.status is Status.PASSED and result.baseline == self.baseline
        return result.status.is_good

    def is_told_by(self, result: Result) -> bool:
        """False for what says nothing of the code: an error of the machine's, a tie, a step that did not run."""
        return result.status is Status.FAILED or self.mark(result) is not Mark.OTHER

    def mark(self, result: Result) -> Mark:
        return Mark.PASSES if self.is_absent_in(result) else Mark.SAME if self.shows_in(result) else Mark.OTHER


def _is_echo(one: Cause, other: Cause) -> bool:
    """A lost name or header breaks every file that uses it, and which a parallel build meets first is chance."""
    return one.rule == other.rule in _ECHOING and essence(one.message) == essence(other.message)


def ran_out_of_memory(result: Result) -> bool:
    return bool(result.cause and result.cause.rule == "out-of-memory")


def is_broken(result: Result) -> bool:
    return result.status in (Status.FAILED, Status.ERROR)


def short(commit: str) -> str:
    return commit[:10]


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def trouble(result: Result) -> str:
    """Why a result is not a pass."""
    if result.cause:
        return result.cause.message.strip().partition("\n")[0]
    return result.reason or "its timings gave no verdict"


class Evidence:
    def __init__(self, results: Iterable[Result] = ()) -> None:
        self.results: list[Result] = []
        self._by_place: dict[tuple[str | None, str, str], list[Result]] = defaultdict(list)
        for result in results:
            self.add(result)

    def add(self, result: Result) -> None:
        self.results.append(result)
        blocker = self._broken_build(result.commit, result.variant) if result.status is Status.NOT_RUN else []
        self._by_place[result.commit, result.variant, result.step] += blocker * (result.step != BUILD) or [result]

    def of(self, commit: str, variant: str, step: str) -> Sequence[Result]:
        """Oldest first. Where its build kept a step from running, that build's result stands for it."""
        return self._by_place[commit, variant, step] or self._broken_build(commit, variant)

    def showing(self, failure: Failure, commit: str) -> list[Result]:
        """List the results at a commit that have this failure."""
        return [result for result in self.of(commit, failure.variant, failure.step) if failure.shows_in(result)]

    def _broken_build(self, commit: str | None, variant: str) -> list[Result]:
        return list(filter(is_broken, self._by_place[commit, variant, BUILD][-1:]))

    def flake(self, failure: Failure, earlier: Iterable[Result] = ()) -> Result | None:
        """A real pass on the very inputs that also gave the failure, here or in `earlier` results."""

        def identities(result: Result) -> set[object]:
            place = (result.commit, result.environment and result.environment.id, result.device)
            found: set[object] = {place} if result.commit and not result.dirty else set()
            return found | {result.key} if result.key else found

        ours = [r for r in self.results if (r.variant, r.step) == (failure.variant, failure.step)]
        failed = {identity for r in (*ours, *earlier) if failure.shows_in(r) for identity in identities(r)}
        return next((r for r in ours if failure.is_absent_in(r) and not r.cached and identities(r) & failed), None)


def obstacle(results: Sequence[Result], failure: Failure | None = None) -> Result | None:
    """The result that shows that running the step again would tell nothing. An error or a tie gets more tries."""
    if results and results[-1].status is Status.NOT_RUN:
        return results[-1]
    errors = [r for r in results if r.status is Status.ERROR and not (failure and failure.shows_in(r))]
    ties = [r for r in results if failure and r.status.is_good and not failure.is_absent_in(r)]
    return errors[-1] if len(errors) >= 2 else ties[-1] if len(ties) >= REPEATS else None
