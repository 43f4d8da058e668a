"""Reads the results of earlier runs, for a step's last failure and its last good commit.

The *good commit* is an ancestor of HEAD on which the step passed. The bisection starts there. The *mainline* is HEAD's
first-parent history, oldest first.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from crosswarp.errors import UsageError
from crosswarp.git.history import CloneHistory
from crosswarp.pipeline.store import HISTORY, Store
from crosswarp.results import Result, Status
from crosswarp.triage.evidence import is_broken

_MOST_BRANCH_PASSES = 49
"""How many of the newest passes outside the mainline to test for ancestry. Each test costs calls to git."""


class VariantStep(NamedTuple):
    """One step of one variant, by their names."""

    variant: str
    step: str


class Past(msgspec.Struct, frozen=True, kw_only=True):
    """What was known of a step before this triage."""

    last_failure: Result | None = None
    """The step's newest result, if that is a failure."""
    last_pass: Result | None = None
    """The step's pass at the `good` commit if there is one, and else its newest pass."""
    good: str | None = None
    """The hash of an ancestor of HEAD that passed: from `--good`, a benchmark's baseline, or a stored result."""


def read_results(folders: Iterable[Path]) -> list[Result]:
    """Read every results folder at any depth below these. Give each result once, oldest first."""
    results = []
    for folder in folders:
        if not folder.is_dir():
            raise UsageError(f"--results: there is no folder {folder}")
        for history_file in sorted(folder.rglob(HISTORY)):
            results += stored_results(history_file.parent)
    return sorted(without_copies(results), key=lambda result: result.time)


def stored_results(folder: Path) -> list[Result]:
    """Read a results folder's history.

    The history leaves out the names of tests. The newest result of each step is also stored in full, so it is used
    in place of its entry in the history.
    """
    store = Store(folder)
    full_results = {_run_identity(result): result for result in store.latest()}
    return [full_results.get(_run_identity(result), result) for result in store.history()]


def without_copies(results: Iterable[Result]) -> list[Result]:
    """Keep one result for each run. The same run may come from two copies of a folder, and must not count twice."""
    by_run = {_run_identity(result): result for result in results}
    return list(by_run.values())


def _run_identity(result: Result) -> tuple[object, ...]:
    return result.variant, result.step, result.commit, result.time


def is_at(result: Result, commit: str) -> bool:
    """Tell whether a step ran on exactly this commit, with no uncommitted changes."""
    return result.commit == commit and not result.dirty


def by_step(results: Iterable[Result]) -> dict[VariantStep, list[Result]]:
    """Group results by variant and step, keeping their order. Looking up any other step gives an empty list."""
    groups = defaultdict(list)
    for result in results:
        groups[VariantStep(result.variant, result.step)].append(result)
    return groups


def newest_at(commit: str, results: Iterable[Result]) -> list[Result]:
    """Pick each step's newest result at a commit. A result that ran is preferred to a newer NOT_RUN."""
    at_commit = [result for result in results if is_at(result, commit)]
    # Sort the preferred results last: those that ran, and among them the newest.
    at_commit.sort(key=lambda result: (result.status is not Status.NOT_RUN, result.time))
    return [group[-1] for group in by_step(at_commit).values()]


def last_failure(results: Sequence[Result]) -> Result | None:
    """Return the newest of one step's results, if it is a failure."""
    if results and is_broken(results[-1]):
        return results[-1]
    return None


def read_past(results: Sequence[Result], clone: CloneHistory, mainline: Sequence[str], good: str | None) -> Past:
    """Sum up one step's results, given oldest first. `good` is a commit that is already known to have passed."""
    pass_by_commit: dict[str, Result] = {}
    for result in results:
        if result.status is Status.PASSED and result.commit and not result.dirty:
            pass_by_commit[result.commit] = result
    if good is None:
        good = _newest_ancestor(pass_by_commit, clone, mainline)

    last_pass = None
    if good in pass_by_commit:
        last_pass = pass_by_commit[good]
    elif pass_by_commit:
        last_pass = list(pass_by_commit.values())[-1]
    return Past(last_failure=last_failure(results), last_pass=last_pass, good=good)


def _newest_ancestor(commits: Collection[str], clone: CloneHistory, mainline: Sequence[str]) -> str | None:
    """Find the newest of these commits, given oldest first, that is in HEAD's history."""
    for commit in reversed(mainline):
        if commit in commits:
            return commit
    # The step may have passed only on a branch that has been merged since.
    head = mainline[-1]
    for commit in reversed(list(commits)[-_MOST_BRANCH_PASSES:]):
        if clone.is_ancestor(commit, head):
            return commit
    return None
