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
    """Where the test is from, such as pytest's root folder or the GoogleTest program. None if that is not known.

    Two programs may each have a `Gemm.Small`, and a pass in one is not a retry of a failure in the other.
    """
    started: int
    """When its runner started, in nanoseconds. Only the order of these times matters."""
    ended: int

    def is_retry_of(self, failure: "CaseRun") -> bool:
        """Tell whether this run repeats an earlier run of the same test name. An unknown origin matches any origin."""
        is_same_origin = self.origin is None or failure.origin is None or self.origin == failure.origin
        return is_same_origin and self.started > failure.ended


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

    Summaries name no tests, so a retry is recognised by its counts. After `2 failed, 8 passed`:
    - a later `10 passed` is a full rerun, so the first summary is dropped;
    - a later `2 passed` is a rerun of the failures, so the first summary becomes `8 passed`.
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
