"""Merges all the evidence of one check: the reports that inside/watch_tests.py gathered, and the log."""

import re
from pathlib import Path

from crosswarp.test_results import ctest, output
from crosswarp.test_results.junit import read_junit
from crosswarp.test_results.model import CaseResult, Cases, CaseStatus

MAX_REPORT_BYTES = 256 << 20


def read_tests(folder: Path, log: str, *, succeeded: bool) -> Cases | None:
    """Tell how each test ended. None if no test runner was seen. Raises ValueError for a damaged report.

    `succeeded` is whether the check's command exited 0.
    """
    by_pytest = _pytest_reports(folder)
    by_googletest = _junit_reports(folder / "googletest", needs_status=True)
    by_others = _junit_reports(folder / "junit")
    by_ctest = _ctest_cases(folder / "ctest", log)

    reports = [*by_pytest, *by_googletest, *by_others]
    cases = [case for report in reports for case in report]
    if by_ctest is not None:
        # ctest's own JUnit file takes a program that skipped all its tests for a pass.
        empty = {case.name for case in by_ctest if case.status is CaseStatus.SKIPPED}
        cases = [case for case in cases if case.name not in empty] + by_ctest
    if succeeded:
        cases = _without_excused_failures(cases, by_ctest)

    runs: list[Cases | None] = []
    if reports or by_ctest is not None:
        runs.append(Cases.count(cases))
    # What a runner printed counts only if it left no report, which would hold the same tests.
    if not by_others:
        runs.append(output.unittest_counts(log))
        if not by_pytest:
            runs.append(output.pytest_counts(log))
        if not by_googletest:
            runs.append(output.googletest_cases(log))
    return Cases.total(runs)


def _without_excused_failures(cases: list[CaseResult], by_ctest: list[CaseResult] | None) -> list[CaseResult]:
    """Drop the failures that the command had a reason to accept.

    A test may have passed when it was tried again. And ctest decides for the programs that it runs, some of which
    are meant to fail.
    """
    passed = {case.name for case in cases if case.status is CaseStatus.PASSED}
    kept = []
    for case in cases:
        if case.status is CaseStatus.FAILED and (case.name in passed or (by_ctest and case not in by_ctest)):
            continue
        kept.append(case)
    return kept


def _pytest_reports(folder: Path) -> list[list[CaseResult]]:
    documents = re.split(rb"(?=<\?xml )", _read(folder / "pytest.xml"))
    try:
        return [read_junit(document) for document in documents if document]
    except ValueError as error:
        raise ValueError(f"pytest's report is not XML: {error}") from None


def _junit_reports(folder: Path, *, needs_status: bool = False) -> list[list[CaseResult]]:
    reports = []
    for path in sorted(folder.glob("*.xml")):
        document = _read(path)
        if not document:  # GoogleTest was stopped before it wrote its report
            continue
        try:
            reports.append(read_junit(document, needs_status=needs_status))
        except ValueError as error:
            raise ValueError(f"{path.name.split('-', 1)[-1]} is not XML: {error}") from None
    return reports


def _ctest_cases(folder: Path, log: str) -> list[CaseResult] | None:
    """List ctest's tests. None if it did not run."""
    logged = []
    build_folders = sorted(folder.glob("*"))
    for logs in build_folders:
        last_test = _read(logs / "LastTest.log").decode(errors="replace")
        disabled = _read(logs / "LastTestsDisabled.log").decode(errors="replace")
        logged += ctest.logged_cases(last_test, disabled)
    # Only the logs show that a program skipped all its tests, so they outrank a printed pass.
    skipped = {case.name for case in logged if case.status is CaseStatus.SKIPPED}
    printed = []
    for case in ctest.printed_cases(log):
        if case.status is not CaseStatus.PASSED or case.name not in skipped:
            printed.append(case)
    if build_folders or printed or ctest.NO_TESTS.search(log):
        return logged + printed
    return None


def _read(path: Path) -> bytes:
    if path.is_symlink() or not path.is_file():
        return b""
    if path.stat().st_size > MAX_REPORT_BYTES:
        raise ValueError(f"{path.name} is larger than {MAX_REPORT_BYTES >> 20} MiB")
    return path.read_bytes()
