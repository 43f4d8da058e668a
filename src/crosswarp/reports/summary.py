"""Merged results as Markdown, for a step summary or a pull request's comment."""

from collections.abc import Iterator

from crosswarp.errors import Exit
from crosswarp.reports.markup import code, fence, names, table, text
from crosswarp.reports.overview import Overview, titles
from crosswarp.reports.terminal import audit_notes, label
from crosswarp.reports.triage import cause_blocks
from crosswarp.results import Result, Status

SUMMARY_BYTES = 1 << 20
_MARKS = {Status.PASSED: "✅", Status.FAILED: "❌", Status.ERROR: "⚠️", Status.NOT_RUN: "⚪", Status.MEASURED: "⏱️"}
_VERDICTS = {Exit.OK: "✅", Exit.FAILED: "❌", Exit.UNAVAILABLE: "⚠️"}


def summary_blocks(overview: Overview) -> Iterator[str]:
    yield f"## {_VERDICTS[overview.exit]} {overview.headline}"
    yield f"At {text(overview.subject)}. {overview.tally}"
    yield from (f"**Warning:** {text(warning)}" for warning in overview.warnings)
    rows = (
        [code(name) + " (canary)" * any(r.canary for r in row.values()), *(_cell(row.get(s)) for s in overview.steps)]
        for name, row in overview.rows.items()
    )
    yield table(["variant", *map(code, overview.steps)], rows)
    if left_out := overview.left_out:
        lines = (
            f"- {'**Required.** ' * missed}{names(titles(results))}: {text(reason)}"
            for (reason, missed), results in left_out.items()
        )
        yield "### Not run\n\n" + "\n".join(lines)
    if undecided := overview.undecided:
        lines = (f"- {names(titles(results))}: {text(reason)}" for reason, results in undecided.items())
        yield "### Timings with no verdict\n\n" + "\n".join(lines)
    for group in overview.failures:
        first = group[0]
        blocks = [f"### {_MARKS[first.status]} {names(titles(group), 8)}"]
        blocks += cause_blocks(first.cause) if first.cause else []
        yield "\n\n".join(blocks + [fence(first.repeat, "sh", 1000)] * bool(first.repeat))
    notes = audit_notes(overview.results)
    if notes:
        lines = (f"- {names(variants)}: {text(note)}" for note, variants in notes.items())
        yield "### Notes from the audit\n\n" + "\n".join(lines)


def _cell(result: Result | None) -> str:
    if not result:
        return ""
    if result.is_missed:
        return f"⚠️ **{label(result)}**"
    return f"{_MARKS[result.status]} {label(result)}"
