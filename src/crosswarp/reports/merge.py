"""Merges the results of many jobs into one result for each step of one commit.

The merge starts from a placeholder for each expected step, and replaces it with the highest-ranked stored result.
A result is *stale* if it is of another commit or, with a plan, is older than the plan or of uncommitted changes.
A stale result is never reported: its step is shown as not run.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from crosswarp.matrix.pairs import is_pair
from crosswarp.reports.expected import NO_RESULT, ExpectedResults
from crosswarp.reports.wording import short_hash
from crosswarp.results import Result, Status

_LEAST_SEVERE_FIRST = (Status.NOT_RUN, Status.MEASURED, Status.PASSED, Status.ERROR, Status.FAILED)


def severity(result: Result) -> int:
    """Rank a result by its status, so that a failure is never hidden by a pass, nor a pass by a skip."""
    return _LEAST_SEVERE_FIRST.index(result.status)


def merge(expected: ExpectedResults, stored: Sequence[Result]) -> list[Result]:
    """Give one result for each step: the expected steps in their order, then any others that ran."""
    placeholders = {(result.variant, result.step): result for result in expected.results}
    merged = dict(placeholders)
    for key, result in _best_of_each_step(stored, expected).items():
        shown = _result_to_show(result, placeholders.get(key), expected)
        if shown:
            merged[key] = shown
    return _explain_skipped_jobs(list(merged.values()))


def _best_of_each_step(stored: Sequence[Result], expected: ExpectedResults) -> dict[tuple[str, str], Result]:
    """Pick one result for each step. In order of priority, prefer: not stale, more severe, not cached, newer."""

    def rank(result: Result) -> tuple[bool, int, bool, float]:
        is_current = _why_stale(result, expected) is None
        return is_current, severity(result), not result.cached, result.time

    best = {}
    for result in sorted(stored, key=rank):  # the highest rank comes last, and overwrites the others
        best[result.variant, result.step] = result
    return best


def _result_to_show(result: Result, placeholder: Result | None, expected: ExpectedResults) -> Result | None:
    """Return the result to report for a stored result's step. None means: keep the placeholder, if there is one."""
    why_stale = _why_stale(result, expected)
    if is_pair(result.variant) and why_stale is None:
        return result  # a sweep's job owes a result for each pair, but may run out of time before it builds them all

    skipped_as_optional = result.status is Status.NOT_RUN and not result.required
    if skipped_as_optional and placeholder and placeholder.required:
        return None  # the plan gave this step to another job, whose result is missing

    if why_stale is None:
        if placeholder and expected.is_planned:
            return replace(result, required=placeholder.required)  # the plan overrides the job's `required`
        return result

    if expected.is_planned:
        # NO_RESULT marks a step that was assigned to a job. Any other step keeps the plan's reason for skipping it.
        if placeholder and placeholder.reason == NO_RESULT:
            return replace(placeholder, reason=why_stale)
        return None

    if expected.results and not placeholder:
        return None  # an old result of a step that the matrix no longer has
    return Result(
        variant=result.variant,
        step=result.step,
        status=Status.NOT_RUN,
        reason=why_stale,
        required=result.required,
        canary=result.canary,
    )


def _why_stale(result: Result, expected: ExpectedResults) -> str | None:
    """Return the reason why a result is stale, or None if it is current."""
    if result.commit != expected.commit:
        if result.commit:
            return f"its stored result is of commit {short_hash(result.commit)}"
        return "its stored result is of no commit"
    if expected.time is None:  # without a plan, only the commit must match
        return None
    if result.time < expected.time:
        return "its stored result is older than the plan"
    if result.dirty:
        return "its stored result is of uncommitted changes"
    return None


def _explain_skipped_jobs(results: list[Result]) -> list[Result]:
    """Name the variant's first failed step in the reason of each missing result.

    That failure is the likely cause: for example, a GPU job doesn't start if the build job failed.
    """
    first_failed_step: dict[str, str] = {}
    for result in results:
        if result.status is Status.FAILED:
            first_failed_step.setdefault(result.variant, result.step)

    explained = []
    for result in results:
        failed_step = first_failed_step.get(result.variant)
        if failed_step and result.reason == NO_RESULT:
            explained.append(replace(result, reason=f"its job left no result, after `{failed_step}` failed"))
        else:
            explained.append(result)
    return explained
