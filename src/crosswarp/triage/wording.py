"""Phrases that the reasons of triage's verdicts share."""

from crosswarp.results import Result


def short(commit: str) -> str:
    """Abbreviate a commit's hash."""
    return commit[:10]


def times(count: int) -> str:
    """Write a count as `once`, `twice` or `3 times`."""
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def why_not_passed(result: Result) -> str:
    """Say in one line why a result is not a pass."""
    if result.cause:
        first_line, _, _ = result.cause.message.strip().partition("\n")
        return first_line
    return result.reason or "its timings gave no verdict"
