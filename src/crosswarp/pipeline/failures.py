"""Steps that are known to have failed. `--since` rests on an earlier pass, so it may not leave these out."""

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
    """List a result for each step that didn't pass when it last ran: anywhere, at `commit`, or at HEAD."""

    @cache
    def ancestry(revision: str) -> list[str]:
        return git_text(root, "rev-list", "--date-order", revision, "--").split()

    failures = []
    for outcomes in _outcomes_by_step(Store(root / RESULTS_FOLDER), variants):
        if not any(map(_is_bad, outcomes)):
            continue  # the usual case, which needs no call to git
        deciding = [outcomes[-1]]
        deciding += _outcomes_at(ancestry(commit), outcomes)
        deciding += _outcomes_at(ancestry("HEAD"), outcomes)
        bad = [result for result in deciding if _is_bad(result)]
        if bad:
            failures.append(bad[0])
    return failures


def _outcomes_at(ancestry: Sequence[str], outcomes: Sequence[Result]) -> list[Result]:
    """Pick the outcomes that speak for a commit, which is the first of `ancestry`.

    If the step never ran there, its nearest ancestor at which it did stands in. So does a run with uncommitted changes
    on an ancestor, since those changes may be what was committed next.
    """
    clean = {result.commit: result for result in outcomes if not result.dirty}
    dirty = {result.commit: result for result in outcomes if result.dirty}
    found = []
    for ancestor in ancestry:
        if ancestor in dirty and ancestor != ancestry[0]:
            found.append(dirty[ancestor])
        if ancestor in clean:
            found.append(clean[ancestor])
        if found:
            break
    return found


def _is_bad(result: Result) -> bool:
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
