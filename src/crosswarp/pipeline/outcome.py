"""How a step ended. `Attempt.result` adds where and when it ran, to make a stored Result."""

import msgspec

from crosswarp.bench.comparison import SpeedComparison
from crosswarp.bench.timings import Timing
from crosswarp.explain.cause import Cause, CauseKind, make_cause
from crosswarp.findings import Finding
from crosswarp.results import Result, Status
from crosswarp.test_results.model import Cases


class StepOutcome(msgspec.Struct, frozen=True, kw_only=True):
    """Each field becomes the Result's field of the same name."""

    status: Status
    cause: Cause | None = None
    reason: str | None = None
    cached: bool = False
    unaffected: bool = False
    excused: bool = False
    findings: tuple[Finding, ...] = ()
    tests: Cases | None = None
    timings: tuple[Timing, ...] = ()
    comparisons: tuple[SpeedComparison, ...] = ()
    metrics: dict[str, float] = {}


def not_run(reason: str) -> StepOutcome:
    return StepOutcome(status=Status.NOT_RUN, reason=reason)


def from_cause(cause: Cause) -> StepOutcome:
    """Make a failure or, if the infrastructure is to blame, an error."""
    if cause.kind is CauseKind.INFRASTRUCTURE:
        return StepOutcome(status=Status.ERROR, cause=cause)
    return StepOutcome(status=Status.FAILED, cause=cause)


def failed(rule: str, message: str, hint: str | None = None) -> StepOutcome:
    """Make a failure that crosswarp found itself, rather than read in a log."""
    return from_cause(make_cause(CauseKind.UNKNOWN, message, rule=rule, hint=hint))


def infrastructure_error(error: Exception) -> StepOutcome:
    return from_cause(make_cause(CauseKind.INFRASTRUCTURE, str(error)))


def reused(earlier_result: Result) -> StepOutcome:
    """Repeat the outcome of a result from the cache or from an export."""
    return StepOutcome(
        status=earlier_result.status,
        cause=earlier_result.cause,
        reason=earlier_result.reason,
        cached=True,
        findings=earlier_result.findings,
        tests=earlier_result.tests,
        metrics=earlier_result.metrics,
    )
