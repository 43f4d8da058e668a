"""Parses what test runners print.

This is the fallback for a runner that left no report, as under tox, which clears the environment variables that ask
for one.
"""

import re
from collections import Counter

from crosswarp.test_results.model import CaseResult, Cases, CaseStatus

# Such as `=== 1 failed, 2 passed in 0.12s ===` or `=== no tests ran in 0.01s ===`. With -q there are no `=` signs.
_PYTEST_SUMMARY = re.compile(
    r"""
    ^[.sxXFE]* (?:\ *\[\ *\d+%\])?  # the progress marks of another run that shares the output
    (?:=+\ )?
    (\d+\ (?:passed|failed|skipped|deselected|xfailed|xpassed|errors?) (?:,\ \d+\ [a-z\ ]+)* | no\ tests\ ran)
    \ in\ [\d.]+s (?:\ \(.*\))?  # a long run adds `(0:01:05)`
    (?:\ =+)?$
    """,
    re.MULTILINE | re.VERBOSE,
)
# One of its counts, such as `2 passed`.
_PYTEST_COUNT = re.compile(r"(\d+) ([a-z]+)")
# A mark for each test, such as `test_a.py ..sF    [100%]`.
_PYTEST_PROGRESS = re.compile(r"^(?:\S+\.py )?([.sxXFE]+) +\[ *\d+%\]$", re.MULTILINE)
# What pytest prints when it crashes: its conftest error message, or one of its own frames in a stack dump.
_PYTEST_CRASH = re.compile(
    r'^ImportError while loading conftest |^  File ".*/_pytest/main\.py", line \d+ in ', re.MULTILINE
)

# Such as `Ran 3 tests in 0.001s`, an empty line, and `FAILED (failures=1, skipped=1)`.
_UNITTEST_SUMMARY = re.compile(
    r"^Ran (?P<tests>\d+) tests? in .*\n+(?:OK|FAILED|NO TESTS RAN)(?: \((?P<counts>.*)\))?$", re.MULTILINE
)
# One of its counts, such as `expected failures=1`.
_UNITTEST_COUNT = re.compile(r"(\w[\w ]*)=(\d+)")
# Shows that a test passed: a progress line with a dot in it, such as `s.x` (a skip, a pass and an expected failure),
# or `test_a ... ok` with -v.
_UNITTEST_PASS = re.compile(r"(?:^[sx]*\.[.sx]*| \.\.\. ok)$", re.MULTILINE)

# Such as `[       OK ] Gemm.Small (3 ms)`, or `[  FAILED  ] Gemm.Sizes/0, where GetParam() = 8 (3 ms)`. It captures
# the status word and the name. The test's own output may stand before it on the line.
_GOOGLETEST_CASE = re.compile(
    r"(?<!\d: )"  # skip `3: [ OK ] ...`, as `ctest -V` prints it, because ctest's own results cover that
    r"\[ +(RUN|OK|FAILED|SKIPPED) +\] ([^\s,]+\.[^\s,]+)(?:, where .*)?(?: \(\d+ ms\))?$",
    re.MULTILINE,
)
# `[==========] Running 3 tests from 1 test suite.`, then `[==========] 3 tests from 1 test suite ran.`
_GOOGLETEST_START = re.compile(r"\[=+\] Running \d+ tests? from ")
_GOOGLETEST_END = re.compile(r"\[=+\] \d+ tests? from .* ran\.")
_GOOGLETEST_PASS_COUNT = re.compile(r"^\[  PASSED  \] (\d+) tests?\.$", re.MULTILINE)
_GOOGLETEST_STATUSES = {"OK": CaseStatus.PASSED, "FAILED": CaseStatus.FAILED, "SKIPPED": CaseStatus.SKIPPED}


def pytest_summaries(output: str) -> list[Cases]:
    """Give the counts of each pytest run, in order. A last run that died counts as one failure."""
    runs = []
    last_summary_end = 0
    for summary in _PYTEST_SUMMARY.finditer(output):
        counts = Counter({word: int(number) for number, word in _PYTEST_COUNT.findall(summary[1])})
        passed = counts["passed"] + counts["xpassed"]
        failed = counts["failed"] + counts["error"] + counts["errors"]
        runs.append(Cases(passed=passed, failed=failed, skipped=counts["skipped"] + counts["xfailed"]))
        last_summary_end = summary.end()

    if not runs:
        # With -qq there is no summary, but still a mark for each test: X is xpassed, x xfailed and E an error.
        marks = Counter("".join(_PYTEST_PROGRESS.findall(output)))
        if marks:
            passed = marks["."] + marks["X"]
            runs.append(Cases(passed=passed, failed=marks["F"] + marks["E"], skipped=marks["s"] + marks["x"]))
    # A crash before the last summary was followed by a complete run, so only a crash after it counts.
    if _PYTEST_CRASH.search(output, last_summary_end):
        runs.append(Cases(failed=1))
    return runs


def unittest_summaries(output: str) -> list[Cases]:
    """Give the counts of each unittest run, in order."""
    runs = []
    start = 0
    for summary in _UNITTEST_SUMMARY.finditer(output):
        total = int(summary["tests"])
        counts = Counter({word: int(number) for word, number in _UNITTEST_COUNT.findall(summary["counts"] or "")})
        failed = counts["failures"] + counts["errors"] + counts["unexpected successes"]
        skipped = counts["skipped"] + counts["expected failures"]
        passed = max(total - failed - skipped, 0)
        # unittest counts a skipped class or subtest as a skip but not as a test. So one pass and one skipped class give
        # `Ran 1 test` and `skipped=1`, which looks like no pass. Check the progress marks for one.
        if total and not passed and _UNITTEST_PASS.search(output, start, summary.start()):
            passed = 1
        runs.append(Cases(passed=passed, failed=failed, skipped=skipped))
        start = summary.end()
    return runs


def googletest_cases(output: str) -> list[CaseResult]:
    """List the tests of all GoogleTest runs, in order. If a program crashed in a test, that test counts as failed."""
    cases = []
    unfinished = set()
    for word, name in _GOOGLETEST_CASE.findall(output):
        if word == "RUN":
            unfinished.add(name)
        else:
            unfinished.discard(name)
            cases.append(CaseResult(name, _GOOGLETEST_STATUSES[word]))
    # The lines of parallel programs can get mixed, so unfinished tests fail only if a run's end is missing too.
    if len(_GOOGLETEST_START.findall(output)) > len(_GOOGLETEST_END.findall(output)):
        cases += [CaseResult(name, CaseStatus.FAILED) for name in sorted(unfinished)]
    return cases


def googletest_summaries(output: str) -> list[Cases]:
    """Give the number of passes in each GoogleTest run. With --gtest_brief, nothing else shows them."""
    return [Cases(passed=int(number)) for number in _GOOGLETEST_PASS_COUNT.findall(output)]


def passed_nothing(output: str) -> bool:
    """Tell whether the output is that of a test runner which passed no test."""
    summaries = [*pytest_summaries(output), *unittest_summaries(output), *googletest_summaries(output)]
    return bool(summaries) and not any(summary.passed for summary in summaries)
