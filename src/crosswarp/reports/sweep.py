"""A sweep's plan and its outcome, for the terminal and as JSON. The summary and the page use the same parts."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from crosswarp.pipeline.sweep.outcomes import PairOutcome, PairState, pair_outcomes
from crosswarp.pipeline.sweep.plan import PairGroup
from crosswarp.reports.columns import columns
from crosswarp.reports.terminal import failure_lines, note_lines, paint
from crosswarp.reports.wording import age, by_cause, step_titles
from crosswarp.results import Result, Status
from crosswarp.words import count, one_line, some

NOTHING_TO_SWEEP = "There is nothing to sweep: the variants build every supported pair of toolkit and arch."
_MOST_PAIRS_NAMED = 12


def tally(outcomes: Sequence[PairOutcome]) -> str:
    """Count the pairs by state, as in `60 built, 2 failed, 12 not built`."""
    counts = Counter(outcome.state for outcome in outcomes)
    return ", ".join(f"{counts[state]} {state}" for state in PairState if counts[state])


def not_built(outcomes: Sequence[PairOutcome]) -> dict[str, list[str]]:
    """Map each reason for which pairs were not built to a line for each toolkit, such as `cuda12.3: sm_75 sm_80`."""
    chips: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for outcome in outcomes:
        if outcome.state is PairState.NOT_BUILT:
            chips[outcome.reason][outcome.pair.toolkit.name].append(outcome.pair.chip)
    lines = {}
    for reason, chips_by_toolkit in chips.items():
        lines[reason] = [f"{toolkit}: {' '.join(names)}" for toolkit, names in chips_by_toolkit.items()]
    return lines


def summary(results: Sequence[Result], results_folder: Path) -> str:
    """Write what a sweep prints at its end. A cause is shown once, however many pairs it broke."""
    sections = []
    for first, *others in by_cause(results):
        lines = failure_lines(first, results_folder)
        if others:
            lines.append(f"  also:   {some(step_titles(others), _MOST_PAIRS_NAMED)}")
        sections.append(lines)
    sections.append(note_lines(results))

    outcomes = pair_outcomes(results)
    for reason, toolkit_lines in not_built(outcomes).items():
        heading = f"{paint('not built:', Status.NOT_RUN)} {one_line(reason)}"
        sections.append([heading, *(f"  {line}" for line in toolkit_lines)])
    sections.append(_table_lines(outcomes))
    sections.append([f"pairs: {tally(outcomes)}"])
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _table_lines(outcomes: Sequence[PairOutcome]) -> list[str]:
    by_toolkit = defaultdict(list)
    for outcome in outcomes:
        by_toolkit[outcome.pair.toolkit.name].append(outcome)
    rows = [["toolkit", "pairs", "failed"]]
    for toolkit, its_outcomes in by_toolkit.items():
        failed = [outcome.pair.chip for outcome in its_outcomes if outcome.state is PairState.FAILED]
        rows.append([toolkit, tally(its_outcomes), paint(" ".join(failed) or "-", Status.FAILED)])
    return columns(rows)


def outcomes_for_json(outcomes: Sequence[PairOutcome]) -> list[dict[str, object]]:
    entries: list[dict[str, object]] = []
    for outcome in outcomes:
        pair = outcome.pair
        entry = {"name": pair.name, "toolkit": pair.toolkit.name, "arch": pair.chip, "state": outcome.state}
        entries.append({**entry, "reason": outcome.reason or None})
    return entries


def plan_table(groups: Sequence[PairGroup]) -> str:
    """Write the toolkits in the order in which they would be built, and then those that can't be."""
    if not groups:
        return NOTHING_TO_SWEEP
    rows = [["toolkit", "archs", "last sweep"]]
    lines_by_obstacle = defaultdict(list)
    buildable_count = 0
    for group in groups:
        chips = " ".join(pair.chip for pair in group.pairs)
        if group.obstacle:
            lines_by_obstacle[group.obstacle].append(f"  {group.toolkit.name}: {chips}")
        else:
            rows.append([group.toolkit.name, chips, _last_sweep(group)])
            buildable_count += len(group.pairs)

    sections = []
    if buildable_count:
        sections.append(columns(rows))
    for obstacle, lines in lines_by_obstacle.items():
        sections.append([f"can't be built: {obstacle}", *lines])
    total = sum(len(group.pairs) for group in groups)
    sections.append([f"{count(total, 'supported pair')} that no variant builds; a sweep can try {buildable_count}"])
    return "\n\n".join("\n".join(lines) for lines in sections)


def _last_sweep(group: PairGroup) -> str:
    if not group.last_outcomes:
        return "never"
    oldest = min(outcome.result.time for outcome in group.last_outcomes)
    return f"{tally(group.last_outcomes)}; {age(time.time() - oldest)}"


def groups_for_json(groups: Sequence[PairGroup]) -> list[dict[str, object]]:
    entries: list[dict[str, object]] = []
    for group in groups:
        entries.append(
            {
                "name": group.toolkit.name,
                "pairs": [pair.name for pair in group.pairs],
                "archs": [str(arch) for arch in group.variant.archs],
                "obstacle": group.obstacle,
                "last_tried": group.last_tried or None,
            }
        )
    return entries
