"""Runs rules on one file, for both `guards` and `lint`: handles unreadable files, and drops silenced findings."""

from collections.abc import Callable, Iterable

from crosswarp.errors import BadInput
from crosswarp.findings import Finding
from crosswarp.preprocessor import bounded
from crosswarp.rules.checked_file import CheckedFile
from crosswarp.rules.model import Problem
from crosswarp.rules.registry import UNREADABLE
from crosswarp.rules.suppression import Silencer


def findings_to_report(file: CheckedFile, run_rules: Callable[[CheckedFile], list[Finding]]) -> list[Finding]:
    """Call `run_rules` on a file, and return the findings that no comment or baseline silences.

    If the file can't be read, the only finding is the one that says so.
    """
    try:
        # `bounded` raises BadInput instead of RecursionError, for a file that is nested too deeply.
        with bounded():
            findings = run_rules(file)
            # A symlink is skipped, because its findings would repeat those of its target.
            if not findings or file.is_alias:
                return []
            silencer = Silencer(file.data, file.options.baseline)
    except BadInput as error:
        findings = [unreadable(file.path, error)]
        # The comments of such a file can't be trusted, so only the baseline counts.
        silencer = Silencer(data=b"", baseline=file.options.baseline)
    return [finding for finding in findings if not silencer.silences(finding)]


def unreadable(path: str, error: BadInput) -> Finding:
    """Make the finding for a file that could not be checked."""
    problem = Problem(line=error.line, message=f"{error}; the file was not checked")
    return UNREADABLE.finding(path, problem)


def in_reading_order(findings: Iterable[Finding]) -> list[Finding]:
    """Sort findings by file and line."""
    return sorted(findings, key=lambda finding: (finding.path, finding.line or 0))
