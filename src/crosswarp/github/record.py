"""The state that an issue stores between runs (its *record*), and which results prove that its failures are gone.

The record is JSON, in base64, in a hidden comment (the *marker*) on the first line of the issue's body:

    <!-- crosswarp issue eyJmaW5nZXJwcmludCI6... -->

So GitHub is the only storage, and any machine can continue where another stopped.

A result that proves a failure gone is a *real pass*. `_is_real_pass` has the conditions.
"""

import base64
import re
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Self

import msgspec
from msgspec.structs import replace

from crosswarp.git.calls import GitError, git
from crosswarp.reports.markup import clean
from crosswarp.results import Result, Status
from crosswarp.triage.lost_tests import failing_tests, not_passed
from crosswarp.triage.model import Report

# Validated when a record is read, because people can edit an issue and the hashes are passed to git.
CommitHash = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{40,64}$")]

_MARKER = re.compile(r"<!-- crosswarp issue (\S+) -->")
_MOST_TESTS = 5
_LONGEST_TEST_NAME = 300


class RecordedFailure(msgspec.Struct, frozen=True):
    """One step that failed on some variants, and when."""

    step: str
    variants: tuple[str, ...]
    commit: CommitHash
    time: float
    slower: bool = False
    """Whether the failure is a benchmark that got slower. If so, timings with no verdict don't count as a pass."""
    tests: tuple[str, ...] = ()
    """Some of the tests that failed. A pass counts only if these ran in it."""


class IssueRecord(msgspec.Struct, frozen=True, kw_only=True):
    """The state of the issue for one cause on one branch."""

    fingerprint: str
    """The hash that identifies the cause."""
    branch: str
    failures: tuple[RecordedFailure, ...] = ()
    """The failures that have had no real pass yet."""
    passed: CommitHash | None = None
    """The commit whose pass closed the issue."""
    relapses: int = 0
    """How many times the issue was reopened."""

    @property
    def marker(self) -> str:
        encoded = base64.b64encode(msgspec.json.encode(self)).decode()
        return f"<!-- crosswarp issue {encoded} -->"

    @classmethod
    def read(cls, line: str) -> Self | None:
        """Decode a marker. None if the line is not one, or is damaged."""
        match = _MARKER.fullmatch(line)
        if not match:
            return None
        try:
            return msgspec.json.decode(base64.b64decode(match[1]), type=cls)
        except ValueError:
            return None

    @property
    def commits(self) -> set[str]:
        """Every commit that the record names."""
        commits = {failure.commit for failure in self.failures}
        if self.passed:
            commits.add(self.passed)
        return commits

    def with_failures(self, reports: Sequence[Report], results: Sequence[Result]) -> Self:
        """Add the reports' failures. Each replaces what was recorded for the same variant and step."""
        slower = any(report.cause and report.cause.rule == "slower" for report in reports)
        steps: set[tuple[str, str]] = set()
        new_failures = []
        for report in reports:
            steps.update((variant, report.step) for variant in report.variants)
            tests = _shared_failing_tests(report, results)
            new_failures.append(RecordedFailure(report.step, report.variants, report.head, time.time(), slower, tests))
        return replace(self, failures=(*self._failures_except(steps), *new_failures))

    def without_passes(self, passes: Sequence[Result]) -> Self:
        """Drop the failures of the steps that have passed."""
        steps = {(result.variant, result.step) for result in passes}
        return replace(self, failures=self._failures_except(steps))

    def _failures_except(self, steps: set[tuple[str, str]]) -> tuple[RecordedFailure, ...]:
        """Return the failures with these (variant, step) pairs removed."""
        remaining = []
        for failure in self.failures:
            variants = tuple(variant for variant in failure.variants if (variant, failure.step) not in steps)
            if variants:
                remaining.append(replace(failure, variants=variants))
        return tuple(remaining)


def results_of(report: Report, results: Sequence[Result]) -> list[Result]:
    """Pick the results of the step and the variants that a report is about."""
    return [result for result in results if result.step == report.step and result.variant in report.variants]


def _shared_failing_tests(report: Report, results: Sequence[Result]) -> tuple[str, ...]:
    """Pick a few tests that fail on all of a report's variants."""
    report_results = results_of(report, results)
    shared = set(failing_tests(report_results))
    for result in report_results:
        shared &= set(failing_tests([result]))
    # Drop any name that `clean` would change. The marker is base64, so a secret in it would not be masked later.
    safe = [name for name in sorted(shared) if clean(name) == name and len(name) <= _LONGEST_TEST_NAME]
    return tuple(safe[:_MOST_TESTS])


@cache
def is_older(root: Path, commit: str, other: str) -> bool:
    """Tell whether `commit` is a proper ancestor of `other`. Also False if this clone lacks either commit."""
    if commit == other:
        return False
    try:
        git(root, "merge-base", "--is-ancestor", "--end-of-options", commit, other)
    except GitError:
        return False
    return True


def real_passes(record: IssueRecord, results: Sequence[Result], root: Path) -> list[Result]:
    """Find the results which show that a recorded failure is over. Only the newest result of a step counts."""
    newest = {}
    for result in sorted(results, key=lambda result: result.time):
        newest[result.variant, result.step] = result

    passes = []
    for failure in record.failures:
        for variant in failure.variants:
            candidate = newest.get((variant, failure.step))
            if candidate and _is_real_pass(candidate, failure, root):
                passes.append(candidate)
    return passes


def _is_real_pass(result: Result, failure: RecordedFailure, root: Path) -> bool:
    """Tell whether a result proves that the failure is gone. It must be of a commit, with no uncommitted changes."""
    if not result.status.is_good or result.dirty or not result.commit:
        return False
    if failure.slower and result.status is not Status.PASSED:  # it has timings, but no verdict on them
        return False
    if not_passed(failure.tests, result):  # a test that failed has not passed since: it may be skipped or deleted
        return False
    if result.commit == failure.commit:
        # The same commit can pass if the environment was fixed or the step is flaky. That needs a later, uncached run.
        return not result.cached and result.time > failure.time
    # Any other commit must be a descendant of the one that failed.
    return is_older(root, failure.commit, result.commit)
