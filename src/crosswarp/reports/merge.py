"""Many folders of results, as one result for each step of one commit. What is stale or missing did not run."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from crosswarp.errors import UsageError
from crosswarp.matrix.model import Matrix
from crosswarp.pipeline.store import HISTORY, Store
from crosswarp.results import FORMAT, Result, Status, refuse_newer

NO_RESULT = "it was planned, and its job left no result"
_GRAVITY = (Status.NOT_RUN, Status.MEASURED, Status.PASSED, Status.ERROR, Status.FAILED)


class Expected(msgspec.Struct, frozen=True, kw_only=True):
    """What `plan --save` writes."""

    schema: int = FORMAT
    commit: str | None
    time: float | None = None
    """When it was planned. With no plan, results of any age count."""
    results: list[Result]
    """For each step, what stands unless a result arrives."""
    warnings: tuple[str, ...] = ()


def read_plan(path: Path) -> Expected:
    try:
        plan = msgspec.json.decode(path.read_bytes(), type=Expected)
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} is no plan ({error}); write one with `crosswarp plan --save`") from None
    refuse_newer(plan.schema, path)
    return plan


def without_plan(matrix: Matrix, commit: str | None) -> Expected:
    """Lists every step, and requires none."""
    blank = Result(variant="", step="", status=Status.NOT_RUN, reason="no result is stored", required=False)
    results = [
        replace(blank, variant=variant.name, step=step, canary=variant.canary)
        for variant in matrix.variants
        for step in variant.step_names
    ]
    return Expected(commit=commit, results=results)


def deleted_steps(matrix: Matrix, stored: Iterable[Result]) -> set[tuple[str, str]]:
    """Find the steps that have a stored result, and that the matrix no longer has."""
    if not matrix.variants:  # then there is nothing to go by
        return set()
    present = {(variant.name, step) for variant in matrix.variants for step in variant.step_names}
    return {(result.variant, result.step) for result in stored} - present


def find_stores(folders: Iterable[Path]) -> Iterator[Store]:
    """At any depth, since downloaded artifacts are nested or not, by how many there are."""
    for top in folders:
        for folder, inner, names in os.walk(top):
            store = Store(Path(folder))
            if HISTORY in names or ("results" in inner and any(store.folder.glob("results/*/build.json"))):
                yield store
            inner.sort()


def stored_results(stores: Iterable[Store]) -> list[Result]:
    """Each `log` becomes an absolute path. One that leads out of its folder is dropped: a fork may have written it."""
    results = []
    for store in stores:
        folder = store.folder.resolve()
        for result in store.latest():
            log = (folder / result.log).resolve() if result.log and "\0" not in result.log else None
            results.append(replace(result, log=str(log) if log and log.is_relative_to(folder) else None))
    return results


def gravity(result: Result) -> int:
    return _GRAVITY.index(result.status)


def merge(expected: Expected, stored: Sequence[Result]) -> list[Result]:
    """Of two results for a step, the graver stands; then one that really ran; then the newer."""
    owed = {(result.variant, result.step): result for result in expected.results}
    merged = dict(owed)
    ranked = sorted(stored, key=lambda r: (not _staleness(r, expected), gravity(r), not r.cached, r.time))
    for key, result in {(result.variant, result.step): result for result in ranked}.items():
        blank = owed.get(key)
        if blank and blank.required and result.status is Status.NOT_RUN and not result.required:
            continue  # it is from a job that did not owe it
        if not (staleness := _staleness(result, expected)):
            merged[key] = replace(result, required=blank.required) if blank and expected.time is not None else result
        elif expected.time is None and (blank or not owed):
            merged[key] = _not_run(result, staleness)
        elif blank and blank.reason == NO_RESULT:
            merged[key] = replace(blank, reason=staleness)
    return _explain_skipped_jobs(list(merged.values()))


def _staleness(result: Result, expected: Expected) -> str | None:
    if result.commit != expected.commit:
        return f"its stored result is of {f'commit {result.commit[:12]}' if result.commit else 'no commit'}"
    if expected.time is not None and result.time < expected.time:
        return "its stored result is older than the plan"
    if expected.time is not None and result.dirty:
        return "its stored result is of uncommitted changes"
    return None


def _not_run(result: Result, reason: str) -> Result:
    blank = Result(variant=result.variant, step=result.step, status=Status.NOT_RUN, canary=result.canary)
    return replace(blank, reason=reason, required=result.required)


def _explain_skipped_jobs(results: list[Result]) -> list[Result]:
    broken = {result.variant: result.step for result in reversed(results) if result.status is Status.FAILED}
    return [
        replace(result, reason=f"its job left no result, after `{broken[result.variant]}` failed")
        if result.reason == NO_RESULT and result.variant in broken
        else result
        for result in results
    ]


def past_results(stores: Iterable[Store], now: Iterable[Result], keep: Store | None = None) -> list[Result]:
    """The stores' history and these results: oldest first, each once, and none of uncommitted changes.

    `keep` is given those that are new. Among them are planned steps that never ran, so that a gap never looks green.
    """
    found = {(r.variant, r.step, r.time): r for store in stores for r in store.history()}
    memorable = (r for r in now if r.time and (r.status is not Status.NOT_RUN or r.required))
    new = [replace(r, log=None) for r in memorable if (r.variant, r.step, r.time) not in found]
    if keep:
        keep.remember(*new)
    return sorted((result for result in (*found.values(), *new) if not result.dirty), key=lambda result: result.time)
