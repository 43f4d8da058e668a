"""Distinguishes a failed test that passed on a retry from a failure that the command's exit status hides.

    pytest || pytest --last-failed        the test failed and then passed, so it has passed
    DTYPE=fp32 pytest; DTYPE=fp16 pytest  it passed and then failed, so it has failed

A pass excuses a failure only if it is of the same test, in a run that started after the failing run had ended.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import msgspec

from crosswarp.test_results.model import CaseResult, Cases, CaseStatus


class CaseRun(msgspec.Struct, frozen=True, kw_only=True):
    """One run of one test."""

    case: CaseResult
    origin: str | None
    """What tells apart two tests of one name: pytest's root folder, or the program. None if it is not known."""
    started: int
    """When its runner started, in nanoseconds. Only the order of these times matters."""
    ended: int

    def is_retry_of(self, failure: "CaseRun") -> bool:
        is_same_test = self.origin is None or failure.origin is None or self.origin == failure.origin
        return is_same_test and self.started > failure.ended


def simultaneous_runs(cases: Iterable[CaseResult], origin: str | None, time: int) -> list[CaseRun]:
    """Make runs that all have the same time, so that none counts as a retry of another."""
    return [CaseRun(case=case, origin=origin, started=time, ended=time) for case in cases]


def sequential_runs(cases: Iterable[CaseResult], origin: str | None, time: int = 0) -> list[CaseRun]:
    """Make runs with increasing times from `time` on, so that a later one can count as a retry of an earlier one."""
    runs = []
    for position, case in enumerate(cases, start=time):
        runs.append(CaseRun(case=case, origin=origin, started=position, ended=position))
    return runs


def without_retried_failures(runs: Sequence[CaseRun]) -> list[CaseRun]:
    """Drop the failures of tests that passed when they were run again."""
    passes = defaultdict(list)
    for run in runs:
        if run.case.status is CaseStatus.PASSED:
            passes[run.case.name].append(run)

    kept = []
    for run in runs:
        has_failed = run.case.status is CaseStatus.FAILED
        if has_failed and any(other.is_retry_of(run) for other in passes[run.case.name]):
            continue
        kept.append(run)
    return kept


def without_retried_summaries(summaries: Sequence[Cases]) -> list[Cases]:
    """Drop the retried failures from one runner's summaries.

    Summaries name no tests, so a retry is recognised by its counts: a later run with no failure that passed either
    as many tests as this run had passed and failed (a full rerun), or as many as it failed (a rerun of the failures).
    """
    kept = []
    for position, summary in enumerate(summaries):
        later = summaries[position + 1 :]
        if summary.failed and any(_repeats_all(other, summary) for other in later):
            continue
        if summary.failed and any(_repeats_failures(other, summary) for other in later):
            kept.append(msgspec.structs.replace(summary, failed=0))
        else:
            kept.append(summary)
    return kept


def _repeats_all(later: Cases, first: Cases) -> bool:
    return not later.failed and later.passed == first.passed + first.failed


def _repeats_failures(later: Cases, first: Cases) -> bool:
    return not later.failed and later.passed == first.failed
