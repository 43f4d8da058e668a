"""The three things that an audit can say."""

from collections.abc import Iterable

from crosswarp.findings import Finding

WRONG = "wrong"
NOTE = "note"
UNCHECKED = "unchecked"


def finding(path: str, kind: str, rule: str, message: str, suggestion: str | None = None) -> Finding:
    return Finding(path=path, line=None, kind=kind, rule=rule, message=message, suggestion=suggestion)


def failures(findings: Iterable[Finding]) -> list[Finding]:
    return [item for item in findings if item.kind == WRONG]


def saw_no_device_code(findings: Iterable[Finding]) -> bool:
    """Whether device code was expected and not seen. Even where files could not be read, that is no pass."""
    return any(item.rule == "no-device-code" for item in findings)
