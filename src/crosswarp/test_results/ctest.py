"""Reads ctest's results, from what it prints and from the logs that it keeps in the build folder.

Both are needed: `ctest -Q` prints nothing, and each run overwrites the logs of the one before.
"""

import re

from crosswarp.test_results.model import CaseResult, CaseStatus
from crosswarp.test_results.output import passed_nothing

NO_TESTS = re.compile(r"^No tests were found!!!$", re.MULTILINE)
_PRINTED = re.compile(r"^ *(?:\d+/\d+ )?Test +#\d+: (.+?) \.+(?:   |\*\*\*)(\w.*?) +[\d.]+ sec$", re.MULTILINE)
_LOGGED = re.compile(r"^\d+/\d+ Testing: (.+)$", re.MULTILINE)


def printed_cases(output: str) -> list[CaseResult]:
    cases = []
    for name, ending in _PRINTED.findall(output):
        if ending == "Passed":
            cases.append(CaseResult(name, CaseStatus.PASSED))
        elif ending in ("Skipped", "Not Run (Disabled)"):
            cases.append(CaseResult(name, CaseStatus.SKIPPED))
        else:
            cases.append(CaseResult(name, CaseStatus.FAILED))
    return cases


def logged_cases(last_test: str, disabled: str) -> list[CaseResult]:
    """Read LastTest.log, with LastTestsDisabled.log: the first says "Test Passed." of a skipped test too."""
    skipped = {line.partition(":")[2] for line in disabled.splitlines()}
    _, *parts = _LOGGED.split(last_test)
    cases = []
    for name, entry in zip(parts[::2], parts[1::2], strict=True):
        output, _, ending = entry.rpartition("<end of output>")
        if name in skipped:
            status = CaseStatus.SKIPPED
        elif "\nTest Fail" in ending or '\nCommand: ""\n' in output:  # no command: its program was not found
            status = CaseStatus.FAILED
        elif passed_nothing(output):  # to ctest, a program that skips all its tests has passed
            status = CaseStatus.SKIPPED
        else:
            status = CaseStatus.PASSED
        cases.append(CaseResult(name, status))
    return cases
