"""Results as text: what failed, what was left out, and the table of variants by steps."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from crosswarp.explain.cause import Cause
from crosswarp.reports.columns import columns
from crosswarp.results import Result, Status
from crosswarp.words import printable, some

MOST_NOTES = 20
_COLOURS = {
    Status.PASSED: "green",
    Status.FAILED: "red",
    Status.ERROR: "magenta",
    Status.NOT_RUN: "yellow",
    Status.MEASURED: "cyan",
}


def paint(text: str, status: Status) -> str:
    return text if os.environ.get("NO_COLOR") else click.style(text, fg=_COLOURS[status])


def label(result: Result) -> str:
    notes = ["GPU"] if result.device else []
    if result.cached:
        notes.append("cached")
    elif result.seconds >= 1:
        notes.append(f"{result.seconds:.0f} s")
    if result.tests:
        notes.append(f"tests: {result.tests.tally}")
    return result.status.replace("-", " ") + (f" ({', '.join(notes)})" if notes else "")


def place(cause: Cause) -> str:
    return f"{cause.file}:{cause.line}" if cause.file and cause.line else cause.file or ""


def why(result: Result) -> str:
    """One line."""
    if not (cause := result.cause):
        return printable(result.reason or "")
    where = f"{place(cause)}: " if cause.file else ""
    return " ".join(printable(where + cause.message).splitlines())


def summary(results: Sequence[Result], folder: Path) -> str:
    """`folder` is where the results are stored."""
    blocks = [_failure(result, folder) for result in results if result.status in (Status.FAILED, Status.ERROR)]
    blocks += [_notes(results), _reasons(results), _table(results)]
    return "\n\n".join(text for block in blocks if (text := "\n".join(block)))


def _failure(result: Result, folder: Path) -> Iterator[str]:
    verb = "failed" if result.status is Status.FAILED else "hit an infrastructure error"
    yield paint(f"{result.variant} {result.step} {verb}", result.status) + " (canary: not blocking)" * result.canary
    yield f"  {why(result)}"
    if result.cause and result.cause.hint:
        yield f"  hint:   {printable(result.cause.hint)}"
    if result.log:
        yield f"  log:    {os.path.relpath(folder / result.log)}"
    yield f"  repeat: {result.repeat}"


def _notes(results: Sequence[Result]) -> Iterator[str]:
    notes = audit_notes(results)
    for note, variants in list(notes.items())[:MOST_NOTES]:
        yield f"{printable(note)} ({some(variants, 3)})"
    if len(notes) > MOST_NOTES:
        yield f"and {len(notes) - MOST_NOTES} more notes, in the logs of the audits"


def audit_notes(results: Sequence[Result]) -> dict[str, list[str]]:
    """Map each finding that fails no step to the variants that have it."""
    notes: dict[str, list[str]] = defaultdict(list)
    for result in results:
        for finding in result.findings:
            if finding.is_note:
                notes[f"{finding.kind} [{finding.rule}] {finding.path}: {finding.message}"].append(result.variant)
    return dict(notes)


def _reasons(results: Sequence[Result]) -> Iterator[str]:
    by_reason: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        if result.reason and not result.cause:
            heading = paint(f"{result.status.replace('-', ' ')}:", result.status)
            by_reason[f"{heading} {why(result)}"][result.variant].append(result.step)
    for reason, variants in by_reason.items():
        yield reason
        yield from (f"  {variant}: {', '.join(steps)}" for variant, steps in variants.items())


def _table(results: Sequence[Result]) -> Iterator[str]:
    steps = list(dict.fromkeys(result.step for result in results))
    rows: dict[str, dict[str, str]] = defaultdict(dict)
    for result in results:
        rows[result.variant + " (canary)" * result.canary][result.step] = paint(label(result), result.status)
    yield from columns(
        [["variant", *steps], *([name, *(row.get(s, "-") for s in steps)] for name, row in rows.items())]
    )
    counts = Counter(result.status for result in results)
    yield ""
    yield "steps: " + ", ".join(f"{counts[status]} {status.replace('-', ' ')}" for status in Status if counts[status])
