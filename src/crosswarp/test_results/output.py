"""Reads what test runners print. It serves where a runner left no report, as under tox, which clears variables."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from crosswarp.test_results.model import CaseResult, Cases, CaseStatus

_PYTEST_SUMMARY = re.compile(
    r"^(?:=+ )?(\d+ (?:passed|failed|skipped|deselected|xfailed|xpassed|errors?)(?:, \d+ [a-z ]+)*|no tests ran)"
    r" in [\d.]+s(?: \(.*\))?(?: =+)?$",
    re.MULTILINE,
)
_PYTEST_PROGRESS = re.compile(r"^(?:\S+\.py )?([.sxXFE]+) +\[ *\d+%\]$", re.MULTILINE)
_PYTEST_WORDS = {
    CaseStatus.PASSED: ("passed", "xpassed"),
    CaseStatus.FAILED: ("failed", "error", "errors"),
    CaseStatus.SKIPPED: ("skipped", "xfailed"),
}
_PYTEST_MARKS = {CaseStatus.PASSED: ".X", CaseStatus.FAILED: "FE", CaseStatus.SKIPPED: "sx"}

_UNITTEST_SUMMARY = re.compile(r"^Ran (\d+) tests? in .*\n+(?:OK|FAILED|NO TESTS RAN)(?: \((.*)\))?$", re.MULTILINE)
_UNITTEST_PASS = re.compile(r"(?:^[sx]*\.[.sx]*| \.\.\. ok)$", re.MULTILINE)

_GOOGLETEST_CASE = re.compile(
    r"^\[ +(OK|FAILED|SKIPPED) +\] ([^\s,]+\.[^\s,]+)(?:, where .*)?(?: \(\d+ ms\))?$", re.MULTILINE
)
_GOOGLETEST_TOTAL = re.compile(r"^\[  PASSED  \] (\d+) tests?\.$", re.MULTILINE)
_GOOGLETEST_WORDS = {"OK": CaseStatus.PASSED, "FAILED": CaseStatus.FAILED, "SKIPPED": CaseStatus.SKIPPED}


def pytest_counts(output: str) -> Cases | None:
    """Add up the summary lines of all pytest runs. None if there was no run."""
    words: Counter[str] = Counter()
    summaries = _PYTEST_SUMMARY.findall(output)
    for summary in summaries:
        for number, word in re.findall(r"(\d+) ([a-z]+)", summary):
            words[word] += int(number)
    if summaries:
        return _totals(words, _PYTEST_WORDS)
    # With -qq there is no summary, but still a mark for each test.
    marks = Counter("".join(_PYTEST_PROGRESS.findall(output)))
    if marks:
        return _totals(marks, _PYTEST_MARKS)
    return None


def _totals(found: Counter[str], meanings: Mapping[CaseStatus, Iterable[str]]) -> Cases:
    totals = {status: sum(found[sign] for sign in signs) for status, signs in meanings.items()}
    return Cases(passed=totals[CaseStatus.PASSED], failed=totals[CaseStatus.FAILED], skipped=totals[CaseStatus.SKIPPED])


def unittest_counts(output: str) -> Cases | None:
    """Add up the summaries of all unittest runs. None if there was no run."""
    runs = []
    start = 0
    for summary in _UNITTEST_SUMMARY.finditer(output):
        others = Counter({word: int(number) for word, number in re.findall(r"(\w[\w ]*)=(\d+)", summary[2] or "")})
        failed = others["failures"] + others["errors"] + others["unexpected successes"]
        skipped = others["skipped"] + others["expected failures"]
        passed = max(int(summary[1]) - failed - skipped, 0)
        # A skipped class or subtest is counted as a skip but not as a test, so the subtraction can lose a pass.
        if not passed and int(summary[1]) and _UNITTEST_PASS.search(output, start, summary.start()):
            passed = 1
        runs.append(Cases(passed=passed, failed=failed, skipped=skipped))
        start = summary.end()
    return Cases.total(runs)


def googletest_cases(output: str) -> Cases | None:
    """Read the tests of all GoogleTest runs. None if there was no run."""
    cases = [CaseResult(name, _GOOGLETEST_WORDS[word]) for word, name in _GOOGLETEST_CASE.findall(output)]
    totals = [int(number) for number in _GOOGLETEST_TOTAL.findall(output)]
    if not cases and not totals:
        return None
    found = Cases.count(cases)
    # With --gtest_brief, only the total shows the tests that passed.
    return replace(found, passed=found.passed or sum(totals))


def passed_nothing(output: str) -> bool:
    """Tell whether the output is that of a test runner which passed no test."""
    runs = Cases.total([pytest_counts(output), unittest_counts(output), googletest_cases(output)])
    return runs is not None and not runs.passed
