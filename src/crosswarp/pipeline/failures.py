"""Finds the steps that are known to have failed.

`--since` skips an unaffected step on the assumption that it passed before, so it must not skip these.
An *outcome* here is a stored result that says something about the sources, which a step that was skipped does not.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from crosswarp.git.calls import git_text
from crosswarp.matrix.model import Variant
from crosswarp.pipeline.store import Store
from crosswarp.results import Result
from crosswarp.storage import RESULTS_FOLDER


def known_failures(root: Path, variants: Sequence[Variant], commit: str) -> list[Result]:
    """List a result for each step that didn't pass in its latest run overall, at `commit`, or at HEAD."""

    @cache
    def ancestry(revision: str) -> list[str]:
        return git_text(root, "rev-list", "--date-order", revision, "--").split()

    failures = []
    for outcomes in _outcomes_by_step(Store(root / RESULTS_FOLDER), variants):
        if not any(map(_is_bad, outcomes)):
            continue  # the usual case, which needs no call to git
        latest_outcomes = [outcomes[-1]]
        latest_outcomes += _outcomes_at(ancestry(commit), outcomes)
        latest_outcomes += _outcomes_at(ancestry("HEAD"), outcomes)
        bad_outcomes = [result for result in latest_outcomes if _is_bad(result)]
        if bad_outcomes:
            failures.append(bad_outcomes[0])
    return failures


def _outcomes_at(ancestry: Sequence[str], outcomes: Sequence[Result]) -> list[Result]:
    """Pick the outcomes that apply to the commit `ancestry[0]`.

    If the step never ran at that commit, use the nearest ancestor where it ran. A run with uncommitted changes counts
    only at an ancestor, because those changes may be what was committed next.
    """
    clean_by_commit = {result.commit: result for result in outcomes if not result.dirty}
    dirty_by_commit = {result.commit: result for result in outcomes if result.dirty}
    found = []
    for ancestor in ancestry:
        if ancestor in dirty_by_commit and ancestor != ancestry[0]:
            found.append(dirty_by_commit[ancestor])
        if ancestor in clean_by_commit:
            found.append(clean_by_commit[ancestor])
        if found:
            break
    return found


def _is_bad(result: Result) -> bool:
    """Tell whether the step failed, didn't run, or was required and gave no verdict."""
    return result.is_missed or not result.status.is_good


def _outcomes_by_step(store: Store, variants: Sequence[Variant]) -> Iterator[list[Result]]:
    """Yield the outcomes of each step that has any, oldest first."""
    history = defaultdict(list)
    for result in store.history():
        history[result.variant, result.step].append(result)
    for variant in variants:
        for step in variant.step_names:
            results = history[variant.name, step]
            stored = store.stored(variant.name, step)
            if stored:
                results.append(stored)
            outcomes = [result for result in results if result.is_an_outcome]
            if outcomes:
                yield sorted(outcomes, key=lambda result: result.time)
