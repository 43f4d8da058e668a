"""Merges all the evidence of one check into one result for each test.

1. The runners' reports name their tests. What GoogleTest and ctest printed fills the gaps in theirs.
2. If the command exited 0, the failures that it had a reason to accept are dropped: those that were retried with
   success, and those inside a program that ctest ran, which may be meant to fail.
3. pytest and unittest print only counts. Those are added where no report holds the same tests.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import msgspec

from crosswarp.inside.pytest_recorder import PYTEST_ITSELF
from crosswarp.test_results import ctest, gathered, output, retries
from crosswarp.test_results.gathered import RunnerReport
from crosswarp.test_results.model import Cases, CaseStatus
from crosswarp.test_results.retries import CaseRun


class _Ctest(msgspec.Struct, frozen=True, kw_only=True):
    """All that ctest did during a check."""

    runs: list[CaseRun]
    entries: list[ctest.LogEntry]
    lost_logs: bool
    """Whether it printed tests that are not in its logs, which a later run overwrote or the command removed."""


def read_tests(folder: Path, log: str, *, succeeded: bool) -> Cases | None:
    """Tell how each test ended. None if no test runner was seen. Raises ValueError for a damaged report.

    `succeeded` is whether the check's command exited 0.
    """
    tests = _read_tests(folder, log, succeeded)
    if tests is None:  # a runner that leaves no report may have printed into a file
        return _read_tests(folder, gathered.redirected_output(folder), succeeded)
    return tests


def _read_tests(folder: Path, log: str, succeeded: bool) -> Cases | None:
    """Merge the reports in `folder` with the output in `log`."""
    piped = gathered.piped_pytest_reports(folder)
    by_pytest = _recorded_pytest_runs(folder, succeeded) + (piped or [])
    by_googletest = gathered.googletest_reports(folder)
    by_project = gathered.own_reports(folder)
    by_ctest = _read_ctest(folder, log)

    # The tests that have names.
    reports = [*by_pytest, *by_googletest, *by_project]
    runs = list(chain.from_iterable(reports))
    runs += _printed_by_googletest(log, runs)
    shows_failure = any(_has_failed(run) for run in runs)
    if by_ctest:
        runs = _merge_with_ctest(runs, by_ctest, log, succeeded)
    if succeeded:
        runs = retries.without_retried_failures(runs)
    named = Cases.count(run.case for run in runs)
    parts = []
    if reports or runs or by_ctest:
        parts.append(named)

    # The tests of which the output has only counts.
    pytest_counts = output.pytest_summaries(log)
    unittest_counts = output.unittest_summaries(log)
    if succeeded:
        pytest_counts = retries.without_retried_summaries(pytest_counts)
        unittest_counts = retries.without_retried_summaries(unittest_counts)
    if by_pytest and gathered.has_nested_pytest(folder) and piped is not None:
        pytest_counts = []  # some are of the runs that tests started, and the reports have the others
    has_pytest_reports = piped is not None and bool(by_pytest or by_project)
    parts += _unreported(pytest_counts, has_pytest_reports, shows_failure)
    parts += _unreported(unittest_counts, bool(by_project), shows_failure)
    if not by_googletest and not named.passed:
        parts += output.googletest_summaries(log)

    tests = Cases.total(parts)
    if tests and by_ctest:
        return _without_counting_wrappers(tests, by_ctest, bool(by_pytest))
    return tests


def _has_failed(run: CaseRun) -> bool:
    return run.case.status is CaseStatus.FAILED


def _recorded_pytest_runs(folder: Path, succeeded: bool) -> list[RunnerReport]:
    """Read the plugin's records. pytest's own failure is no test, and is kept only if the exit status hides it."""
    reports = []
    for report in gathered.pytest_records(folder):
        tests = [run for run in report if run.case.name != PYTEST_ITSELF]
        if succeeded or tests == report:
            reports.append(report)
        elif tests:
            reports.append(tests)
    return reports


def _unreported(summaries: list[Cases], has_reports: bool, reports_show_failure: bool) -> list[Cases]:
    """Give the part of a runner's printed counts that the reports don't already hold."""
    if not has_reports:
        return summaries
    if reports_show_failure:
        return []
    # A failure that no report shows is of a run that left none, or whose report was overwritten.
    return [Cases(failed=summary.failed) for summary in summaries]


def _printed_by_googletest(log: str, reported: Sequence[CaseRun]) -> list[CaseRun]:
    """List the results that GoogleTest printed and no report has, as when the program died."""
    known = {run.case for run in reported}
    printed = retries.in_turn(output.googletest_cases(log), "GoogleTest's output")
    # A pass stays even if a report has it, since it may be the retry of a failure that only the output shows.
    return [run for run in printed if not _has_failed(run) or run.case not in known]


def _read_ctest(folder: Path, log: str) -> _Ctest | None:
    """Read ctest's logs and what it printed. None if it did not run."""
    logs = gathered.ctest_logs(folder)
    printed = ctest.printed_cases(log)
    if not logs and not printed and not ctest.NO_TESTS.search(log):
        return None

    runs = []
    entries = []
    for file, its_entries in logs.items():
        runs += retries.in_turn([entry.case for entry in its_entries], file.path.name, file.time)
        entries += its_entries
    logged = {entry.case.name: entry.case.status for entry in entries}
    for run in retries.in_turn(printed, None):
        # Only the logs show that a program skipped all its tests, so they outrank a printed pass.
        if _has_failed(run) or logged.get(run.case.name) is not CaseStatus.SKIPPED:
            runs.append(run)
    return _Ctest(runs=runs, entries=entries, lost_logs=any(case.name not in logged for case in printed))


def _merge_with_ctest(runs: Sequence[CaseRun], by_ctest: _Ctest, log: str, succeeded: bool) -> list[CaseRun]:
    """Join ctest's tests with those of the other runners, some of which ctest started."""
    # GoogleTest programs that run in parallel can overwrite each other's reports, but ctest keeps what they print.
    inner = []
    for entry in by_ctest.entries:
        inner += retries.at_once(output.googletest_cases(entry.output), "ctest's log", time=0)

    skipped = {run.case.name for run in by_ctest.runs if run.case.status is CaseStatus.SKIPPED}
    merged = list(by_ctest.runs)
    for run in [*runs, *inner]:
        # ctest's own JUnit file takes a program that skipped all its tests for a pass.
        if run.case.name in skipped:
            continue
        if succeeded and _has_failed(run) and _was_started_by_ctest(run.case.name, by_ctest, log):
            continue
        merged.append(run)
    return merged


def _was_started_by_ctest(name: str, by_ctest: _Ctest, log: str) -> bool:
    """Tell whether a failed test ran under ctest, which keeps its output from the check's log."""
    # Without pytest's file name, which it prints relative to wherever it runs.
    own_name = re.escape(name.rpartition("::")[2])
    mention = re.compile(rf"(?<!\w){own_name}(?!\w)")
    if any(mention.search(entry.output) for entry in by_ctest.entries):
        return True
    return by_ctest.lost_logs and not mention.search(log)


def _without_counting_wrappers(tests: Cases, by_ctest: _Ctest, has_pytest_reports: bool) -> Cases:
    """Take out of the counts each ctest test that only stands for tests which are counted one by one."""
    wrappers = set()
    for entry in by_ctest.entries:
        name, status = entry.case
        inner = Cases.count(output.googletest_cases(entry.output))
        if has_pytest_reports:
            inner = Cases.total([inner, *output.pytest_summaries(entry.output)]) or inner
        if name not in inner.by_name and inner.totals[status] and tests.by_name.get(name) is status:
            wrappers.add(name)

    totals = tests.totals
    for status, number in Counter(tests.by_name[name] for name in wrappers).items():
        if totals[status] > number:  # else the tests inside were not counted after all
            totals[status] -= number
    return Cases.from_totals(totals, tests.by_name)
