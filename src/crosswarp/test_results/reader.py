"""Merges a check's test reports and its printed output into one result for each test.

A check is any shell command, so it may start several test runners, run them twice, or hide a failure with `|| true`.
One test may then show up in a report, in the output, or in both, and must be counted once. For example,
`pytest || pytest --last-failed` with one flaky test among ten gives `10 passed`.

1. Read the named tests from the runners' reports. Add those that GoogleTest and ctest printed but didn't report.
2. If the command exited 0, drop two kinds of failure: tests that passed on a retry, and tests inside a program that
   ctest ran, because ctest may expect that program to fail.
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


class _CtestResults(msgspec.Struct, frozen=True, kw_only=True):
    """All that ctest did during a check."""

    runs: list[CaseRun]
    """Its tests, from both its logs and its printed output."""
    entries: list[ctest.LogEntry]
    """The tests in its logs, each with the output that ctest captured."""
    has_incomplete_logs: bool
    """Whether it printed tests that are not in its logs, which a later run overwrote or the command removed."""


def read_tests(folder: Path, log: str, *, succeeded: bool) -> Cases | None:
    """Tell how each test ended. None if no test runner was seen. Raises ValueError for a damaged report.

    `folder` has the gathered reports, and `log` is the check's output. `succeeded` is whether the command exited 0.
    """
    tests = _read_tests(folder, log, succeeded)
    if tests is None:  # a runner that leaves no report may have printed into a file
        return _read_tests(folder, gathered.redirected_output(folder), succeeded)
    return tests


def _read_tests(folder: Path, log: str, succeeded: bool) -> Cases | None:
    """Merge the reports in `folder` with the output in `log`."""
    # From pytest runs without crosswarp's plugin. None means that they were garbled, so some reports are missing.
    piped_reports = gathered.piped_pytest_reports(folder)
    pytest_reports_are_intact = piped_reports is not None
    pytest_reports = _recorded_pytest_runs(folder, succeeded) + (piped_reports or [])
    googletest_reports = gathered.googletest_reports(folder)
    project_reports = gathered.project_junit_reports(folder)
    ctest_results = _read_ctest(folder, log)

    # The tests that have names.
    reports = [*pytest_reports, *googletest_reports, *project_reports]
    runs = list(chain.from_iterable(reports))
    runs += _printed_by_googletest(log, runs)
    reports_show_failure = any(_has_failed(run) for run in runs)
    if ctest_results:
        runs = _merge_with_ctest(runs, ctest_results, log, succeeded)
    if succeeded:
        runs = retries.without_retried_failures(runs)
    named_tests = Cases.count(run.case for run in runs)
    counts_to_add = []
    if reports or runs or ctest_results:  # a runner was seen, so even zero tests is a result
        counts_to_add.append(named_tests)

    # The tests of which the output has only counts.
    pytest_counts = output.pytest_summaries(log)
    unittest_counts = output.unittest_summaries(log)
    if succeeded:
        pytest_counts = retries.without_retried_summaries(pytest_counts)
        unittest_counts = retries.without_retried_summaries(unittest_counts)
    if pytest_reports and gathered.has_nested_pytest(folder) and pytest_reports_are_intact:
        # Some summaries are from pytest runs that a test started, which must not count. The reports cover the rest.
        pytest_counts = []
    # The project's own JUnit files may be from any runner, so they are assumed to cover both pytest and unittest.
    has_pytest_reports = pytest_reports_are_intact and bool(pytest_reports or project_reports)
    counts_to_add += _counts_not_in_reports(pytest_counts, has_pytest_reports, reports_show_failure)
    counts_to_add += _counts_not_in_reports(unittest_counts, bool(project_reports), reports_show_failure)
    if not googletest_reports and not named_tests.passed:  # with --gtest_brief, passes are printed only as a count
        counts_to_add += output.googletest_summaries(log)

    tests = Cases.total(counts_to_add)
    if tests and ctest_results:
        return _without_counting_wrappers(tests, ctest_results, bool(pytest_reports))
    return tests


def _has_failed(run: CaseRun) -> bool:
    return run.case.status is CaseStatus.FAILED


def _recorded_pytest_runs(folder: Path, succeeded: bool) -> list[RunnerReport]:
    """Read the records of crosswarp's pytest plugin.

    A failure of pytest itself, such as a broken conftest.py, is recorded as the test PYTEST_ITSELF. It is kept only
    if the command exited 0, because otherwise the exit status already reports it.
    """
    reports = []
    for report in gathered.pytest_records(folder):
        tests = [run for run in report if run.case.name != PYTEST_ITSELF]
        pytest_itself_failed = tests != report
        if succeeded or not pytest_itself_failed:
            reports.append(report)
        elif tests:  # an empty report would wrongly say that pytest ran and found no tests
            reports.append(tests)
    return reports


def _counts_not_in_reports(summaries: list[Cases], has_reports: bool, reports_show_failure: bool) -> list[Cases]:
    """Give the part of a runner's printed counts, such as `1 failed, 2 passed`, that the reports don't already hold."""
    if not has_reports:
        return summaries
    if reports_show_failure:  # the printed failures are presumably the same ones
        return []
    # The reports have the passes and skips. But they show no failure, so any printed failure is from a run that left
    # no report, or whose report was overwritten.
    return [Cases(failed=summary.failed) for summary in summaries]


def _printed_by_googletest(log: str, reported: Sequence[CaseRun]) -> list[CaseRun]:
    """List the results that GoogleTest printed and no report has, as when the program died."""
    reported_cases = {run.case for run in reported}
    printed = retries.sequential_runs(output.googletest_cases(log), "GoogleTest's output")
    # A pass is kept even if a report has it, since it may be the retry of a failure that only the output shows.
    return [run for run in printed if not _has_failed(run) or run.case not in reported_cases]


def _read_ctest(folder: Path, log: str) -> _CtestResults | None:
    """Read ctest's logs and what it printed. None if it did not run."""
    logs = gathered.ctest_logs(folder)
    printed = ctest.printed_cases(log)
    if not logs and not printed and not ctest.NO_TESTS.search(log):
        return None

    runs = []
    entries = []
    for file, file_entries in logs.items():
        runs += retries.sequential_runs([entry.case for entry in file_entries], file.path.name, file.time)
        entries += file_entries
    logged_statuses = {entry.case.name: entry.case.status for entry in entries}
    for run in retries.sequential_runs(printed, origin=None):
        # ctest prints `Passed` for a program that skipped all its tests. If the log shows such a skip, drop that pass.
        if _has_failed(run) or logged_statuses.get(run.case.name) is not CaseStatus.SKIPPED:
            runs.append(run)
    return _CtestResults(
        runs=runs, entries=entries, has_incomplete_logs=any(case.name not in logged_statuses for case in printed)
    )


def _merge_with_ctest(
    runs: Sequence[CaseRun], ctest_results: _CtestResults, log: str, succeeded: bool
) -> list[CaseRun]:
    """Join ctest's tests with those of the other runners, some of which ctest started."""
    # GoogleTest programs that run in parallel can overwrite each other's reports, but ctest keeps what they print.
    inner_tests = []
    for entry in ctest_results.entries:
        inner_tests += retries.simultaneous_runs(output.googletest_cases(entry.output), "ctest's log", time=0)

    skipped = {run.case.name for run in ctest_results.runs if run.case.status is CaseStatus.SKIPPED}
    merged = list(ctest_results.runs)
    for run in [*runs, *inner_tests]:
        # Keep the skip, because `ctest --output-junit` reports a program that skipped all its tests as passed.
        if run.case.name in skipped:
            continue
        # The command exited 0, so ctest accepted this failure, as it does for a test marked WILL_FAIL.
        if succeeded and _has_failed(run) and _was_started_by_ctest(run.case.name, ctest_results, log):
            continue
        merged.append(run)
    return merged


def _was_started_by_ctest(name: str, ctest_results: _CtestResults, log: str) -> bool:
    """Tell whether a failed test ran under ctest, which captures test output instead of printing it."""
    # Search for `test_sum` rather than `tests/a.py::test_sum`, because the printed path depends on where pytest ran.
    short_name = re.escape(name.rpartition("::")[2])
    name_pattern = re.compile(rf"(?<!\w){short_name}(?!\w)")
    if any(name_pattern.search(entry.output) for entry in ctest_results.entries):
        return True
    # If ctest's logs are incomplete, a test that the check's log never mentions must have had its output captured.
    return ctest_results.has_incomplete_logs and not name_pattern.search(log)


def _without_counting_wrappers(tests: Cases, ctest_results: _CtestResults, has_pytest_reports: bool) -> Cases:
    """Subtract *wrappers* from the counts: ctest tests that only start a runner whose own tests are already counted.

    If the ctest test `unit` runs a GoogleTest program with 5 tests, the count should be 5 and not 6.
    """
    wrappers = set()
    for entry in ctest_results.entries:
        name, status = entry.case
        inner_tests = Cases.count(output.googletest_cases(entry.output))
        if has_pytest_reports:
            inner_tests = Cases.total([inner_tests, *output.pytest_summaries(entry.output)]) or inner_tests
        # With gtest_discover_tests, the ctest test has the name of the test inside it, so they already count as one.
        is_same_test = name in inner_tests.by_name
        # A wrapper that failed although its inner tests passed must stay, or the failure would vanish.
        inner_test_has_same_status = inner_tests.totals[status] > 0
        was_counted_with_status = tests.by_name.get(name) is status
        if inner_test_has_same_status and was_counted_with_status and not is_same_test:
            wrappers.add(name)

    totals = tests.totals
    for status, number in Counter(tests.by_name[name] for name in wrappers).items():
        if totals[status] > number:  # else the tests inside were not counted after all
            totals[status] -= number
    return Cases.from_totals(totals, tests.by_name)
