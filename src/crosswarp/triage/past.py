"""What stored results say about a step: its last failure, and its last good commit."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from crosswarp.errors import UsageError
from crosswarp.git.history import CloneHistory
from crosswarp.pipeline.store import HISTORY, Store
from crosswarp.results import Result, Status
from crosswarp.triage.evidence import is_broken

VariantStep = tuple[str, str]
"""A variant and a step."""


class Past(msgspec.Struct, frozen=True, kw_only=True):
    """What was known of a step before this triage."""

    failures: tuple[Result, ...] = ()
    """The newest result, if it is a failure."""
    passed: Result | None = None
    """Its last pass."""
    good: str | None = None
    """An ancestor of HEAD that passed, by a stored result or by the user's word."""


def read_results(folders: Iterable[Path]) -> list[Result]:
    """From every results folder within these, oldest first, each once."""
    found: dict[object, Result] = {}
    for folder in folders:
        if not folder.is_dir():
            raise UsageError(f"--results: there is no folder {folder}")
        for path in sorted(folder.rglob(HISTORY)):
            found |= {identity(result): result for result in stored_results(path.parent)}
    return sorted(found.values(), key=lambda result: result.time)


def stored_results(folder: Path) -> list[Result]:
    """Read a results folder's history. The newest result of each step is whole, with the names of its tests."""
    store = Store(folder)
    whole = {identity(result): result for result in store.latest()}
    return [whole.get(identity(result), result) for result in store.history()]


def identity(result: Result) -> tuple[object, ...]:
    """The same run may come from two copies of a folder, and must not count twice."""
    return result.variant, result.step, result.commit, result.time


def is_at(result: Result, commit: str) -> bool:
    return result.commit == commit and not result.dirty


def by_place(results: Iterable[Result]) -> dict[VariantStep, list[Result]]:
    places = defaultdict(list)
    for result in results:
        places[result.variant, result.step].append(result)
    return places


def newest_at(commit: str, results: Sequence[Result]) -> list[Result]:
    ordered = sorted(results, key=lambda result: (result.status is not Status.NOT_RUN, result.time))
    return [found[-1] for found in by_place(result for result in ordered if is_at(result, commit)).values()]


def past_of(results: Sequence[Result], clone: CloneHistory, line: Sequence[str], good: str | None) -> Past:
    """`results` are one step's, oldest first."""
    passes = {r.commit: r for r in results if r.status is Status.PASSED and r.commit and not r.dirty}
    if good is None:
        good = next((commit for commit in reversed(line) if commit in passes), None)
    if good is None:  # it may have passed only on a branch that was merged since
        good = next((commit for commit in list(passes)[:-50:-1] if clone.is_ancestor(commit, line[-1])), None)
    return Past(
        failures=tuple(filter(is_broken, results[-1:])),
        passed=passes.get(good or "") or next(reversed(passes.values()), None),
        good=good,
    )
