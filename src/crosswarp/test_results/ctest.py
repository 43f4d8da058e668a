"""Reads ctest's results, from what it prints and from the logs that it keeps in the build folder.

Both are needed: `ctest -Q` prints nothing, and each run overwrites the logs of the one before.
"""

import re

import msgspec

from crosswarp.test_results.model import CaseResult, CaseStatus
from crosswarp.test_results.output import passed_nothing

NO_TESTS = re.compile(r"^No tests were found!!!$", re.MULTILINE)
# Captures the name and the status word from `1/3 Test #1: gemm .......   Passed    0.01 sec`, or from
# `2/3 Test #2: scan .......***Failed    0.01 sec`. With --repeat, a line may lack the `1/3`.
_PRINTED_RESULT = re.compile(r"^ *(?:\d+/\d+ )?Test +#\d+: (.+?) \.+(?:   |\*\*\*)(\w.*?) +[\d.]+ sec$", re.MULTILINE)
# The line that starts a test's entry in the log, such as `1/3 Testing: gemm`.
_LOG_ENTRY_START = re.compile(r"^\d+/\d+ Testing: (.+)$", re.MULTILINE)


class LogEntry(msgspec.Struct, frozen=True):
    """One test in ctest's log."""

    case: CaseResult
    output: str
    """Its command, and all that it printed."""


def printed_cases(output: str) -> list[CaseResult]:
    """List the tests that ctest printed, in order."""
    cases = []
    for name, ending in _PRINTED_RESULT.findall(output):
        if ending == "Passed":
            cases.append(CaseResult(name, CaseStatus.PASSED))
        elif ending in ("Skipped", "Not Run (Disabled)"):
            cases.append(CaseResult(name, CaseStatus.SKIPPED))
        else:
            cases.append(CaseResult(name, CaseStatus.FAILED))
    return cases


def log_entries(last_test_log: str, disabled_log: str) -> list[LogEntry]:
    """Read LastTest.log. It says "Test Passed." of a skipped test too, so LastTestsDisabled.log is needed as well."""
    skipped = {line.partition(":")[2] for line in disabled_log.splitlines()}  # each line is like `3:gemm`
    # After the log's heading, the parts alternate between a test's name and its entry.
    parts = _LOG_ENTRY_START.split(last_test_log)[1:]
    entries = []
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        # An entry is the test's command and output, then this marker, then `Test Passed.` or `Test Failed.`
        output, _, ending = text.rpartition("<end of output>")
        if name in skipped:
            status = CaseStatus.SKIPPED
        elif "\nTest Fail" in ending or '\nCommand: ""\n' in output:  # no command: its program was not found
            status = CaseStatus.FAILED
        elif passed_nothing(output):  # ctest calls a program that skipped all its tests a pass; we don't
            status = CaseStatus.SKIPPED
        else:
            status = CaseStatus.PASSED
        entries.append(LogEntry(CaseResult(name, status), output))
    return entries
