"""The three kinds of finding that an audit gives, and what they add up to."""

from collections.abc import Iterable

from crosswarp.findings import Finding

WRONG = "wrong"
"""It fails the audit."""
NOTE = "note"
"""It is worth knowing, and fails nothing."""
UNCHECKED = "unchecked"
"""The audit could not decide."""


def finding(path: str, kind: str, rule: str, message: str, suggestion: str | None = None) -> Finding:
    """Make a finding about a binary, which has no lines."""
    return Finding(path=path, line=None, kind=kind, rule=rule, message=message, suggestion=suggestion)


def failures(findings: Iterable[Finding]) -> list[Finding]:
    """Pick the findings that fail the audit."""
    return [item for item in findings if item.kind == WRONG]


def saw_no_device_code(findings: Iterable[Finding]) -> bool:
    """Tell whether device code was expected and not seen.

    That finding is only `unchecked` if the code may be in a file that could not be read. The audit then doesn't fail,
    but it must not pass either, so callers report that it has no verdict.
    """
    return any(item.rule == "no-device-code" for item in findings)
