"""Merged results as Markdown, for a job's step summary or a pull request's comment."""

from crosswarp.errors import Exit
from crosswarp.reports.markup import code, code_list, fence, table, text
from crosswarp.reports.overview import Overview
from crosswarp.reports.sweep import not_built
from crosswarp.reports.terminal import label
from crosswarp.reports.triage import cause_blocks
from crosswarp.reports.wording import step_notes, step_titles
from crosswarp.results import Result, Status

SUMMARY_BYTES = 1024 * 1024
"""GitHub's size limit for a step summary."""

_STATUS_MARKS = {
    Status.PASSED: "✅",
    Status.FAILED: "❌",
    Status.ERROR: "⚠️",
    Status.NOT_RUN: "⚪",
    Status.MEASURED: "⏱️",
}
_EXIT_MARKS = {Exit.OK: "✅", Exit.FAILED: "❌", Exit.UNAVAILABLE: "⚠️"}
_MOST_STEPS_IN_A_HEADING = 8


def summary_blocks(overview: Overview) -> list[str]:
    """Write the summary as Markdown blocks. A section with no content is an empty string.

    `markup.fit` joins the blocks. It skips the empty ones, and may drop others to meet a size limit.
    """
    blocks = [
        f"## {_EXIT_MARKS[overview.exit]} {overview.headline}",
        f"At {text(overview.subject)}. {overview.tally}",
    ]
    for warning in overview.warnings:
        blocks.append(f"**Warning:** {text(warning)}")
    blocks.append(_grid(overview))
    blocks.append(_not_run(overview))
    blocks.append(_not_swept(overview))
    blocks.append(_undecided(overview))
    for same_cause in overview.failures:
        blocks.append(_failure(same_cause))
    blocks.append(_notes(overview))
    return blocks


def _grid(overview: Overview) -> str:
    rows = []
    for variant, result_by_step in overview.rows.items():
        name = code(variant)
        if any(result.canary for result in result_by_step.values()):
            name += " (canary)"
        cells = [_cell(result_by_step.get(step)) for step in overview.steps]
        rows.append([name, *cells])
    step_names = [code(step) for step in overview.steps]
    return table(["variant", *step_names], rows)


def _cell(result: Result | None) -> str:
    if not result:
        return ""
    if result.is_missed:  # required, but gave no verdict
        return f"⚠️ **{label(result)}**"
    return f"{_STATUS_MARKS[result.status]} {label(result)}"


def _not_run(overview: Overview) -> str:
    items = []
    for group in overview.not_run:
        item = f"{code_list(step_titles(group.results))}: {text(group.reason)}"
        if group.is_missed:
            item = f"**Required.** {item}"
        items.append(item)
    return _list_section("Not run", items)


def _not_swept(overview: Overview) -> str:
    items = []
    for reason, toolkits in not_built(overview.sweep).items():
        items.append(f"{code_list(toolkits)}: {text(reason)}")
    return _list_section("Pairs that the sweep did not build", items)


def _undecided(overview: Overview) -> str:
    items = []
    for reason, results in overview.undecided.items():
        items.append(f"{code_list(step_titles(results))}: {text(reason)}")
    return _list_section("Timings with no verdict", items)


def _failure(same_cause: list[Result]) -> str:
    """Describe failures that share a cause: list their steps, and show the details of only the first."""
    first = same_cause[0]
    steps = code_list(step_titles(same_cause), _MOST_STEPS_IN_A_HEADING)
    parts = [f"### {_STATUS_MARKS[first.status]} {steps}"]
    if first.cause:
        parts += cause_blocks(first.cause)
    if first.repeat:
        parts.append(fence(first.repeat, "sh", limit=1000))
    return "\n\n".join(parts)


def _notes(overview: Overview) -> str:
    items = []
    for note, variants in step_notes(overview.results).items():
        items.append(f"{code_list(variants)}: {text(note)}")
    return _list_section("Notes on the builds", items)


def _list_section(heading: str, items: list[str]) -> str:
    if not items:
        return ""
    bullets = "\n".join(f"- {item}" for item in items)
    return f"### {heading}\n\n{bullets}"
