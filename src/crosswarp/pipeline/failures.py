"""Steps that are known to have failed. `--since` rests on an earlier pass, so it may not leave these out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from crosswarp.git.calls import git_text
from crosswarp.matrix.model import Variant
from crosswarp.pipeline.store import Store
from crosswarp.results import Result, Status
from crosswarp.storage import RESULTS_FOLDER


def known_failures(root: Path, variants: Sequence[Variant], commit: str) -> list[Result]:
    """List a result for each step that didn't pass when it last ran: at `commit`, at HEAD, or anywhere.

    A commit at which the step never ran takes the outcome of its nearest ancestor at which it did.
    """

    @cache
    def ancestry(revision: str) -> list[str]:
        return git_text(root, "rev-list", "--date-order", revision, "--").split()

    failures = []
    for outcomes in _outcomes(Store(root / RESULTS_FOLDER), variants):
        if not any(map(_is_bad, outcomes)):
            continue
        by_commit = {result.commit: result for result in outcomes if not result.dirty}
        deciding = [outcomes[-1]]
        for revision in (commit, "HEAD"):
            nearest = next((ancestor for ancestor in ancestry(revision) if ancestor in by_commit), None)
            if nearest:
                deciding.append(by_commit[nearest])
        bad = [result for result in deciding if _is_bad(result)]
        failures += bad[:1]
    return failures


def _is_bad(result: Result) -> bool:
    return result.is_missed or not result.status.is_good


def _outcomes(store: Store, variants: Sequence[Variant]) -> Iterator[list[Result]]:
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
            # A required step that didn't run failed its run too.
            outcomes = [result for result in results if result.status is not Status.NOT_RUN or result.is_missed]
            if outcomes:
                yield sorted(outcomes, key=lambda result: result.time)
