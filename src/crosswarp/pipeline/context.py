"""What the steps of one run share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from crosswarp.errors import UsageError
from crosswarp.matrix.model import Matrix
from crosswarp.pipeline.cache import StepCache
from crosswarp.pipeline.export import exported_files
from crosswarp.pipeline.machine import Machine
from crosswarp.pipeline.plan import Task
from crosswarp.pipeline.store import Store
from crosswarp.results import Result
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import RuntimeName
from crosswarp.runtimes.pool import Runtimes, open_runtimes
from crosswarp.sources.snapshot import Snapshot
from crosswarp.storage import RESULTS_FOLDER


class Options(msgspec.Struct, frozen=True, kw_only=True):
    runtime: RuntimeName | None = None
    """None chooses one for each variant."""
    export: Path | None = None
    prebuilt: Path | None = None
    """An export to check, instead of building."""
    against: str | None = None
    """The revision that `bench` checks compare with. None leaves it to each check."""
    against_from: Path | None = None
    """An export that holds the builds to compare with."""
    fresh: frozenset[str] = frozenset()
    """Steps that run even if they have passed before."""
    jobs: int | None = None
    results: Path | None = None
    """Default: the project's results folder."""
    flags: tuple[str, ...] = ()
    """What the command that repeats a step needs, besides its variant and step."""


class Observer:
    """Hears of each step, from the thread that runs it."""

    def started(self, variant: str, step: str, log: Log) -> None:
        pass

    def finished(self, result: Result) -> None:
        pass


@dataclass(frozen=True)
class Context:
    matrix: Matrix
    options: Options
    observer: Observer
    snapshot: Snapshot
    runtimes: Runtimes
    cache: StepCache
    machine: Machine
    store: Store


@contextmanager
def open_context(matrix: Matrix, tasks: Sequence[Task], options: Options, observer: Observer) -> Iterator[Context]:
    steps = []
    for task in tasks:
        if task.variant.build is None:
            where = f"{matrix.path}:{task.variant.line}"
            raise UsageError(
                f'{where}: {task.variant.name} has no `build`; add one, like: pip wheel . -w "$CROSSWARP_OUT"'
            )
        steps += [task.variant.build, *(check for check in task.variant.checks if check.name in task.steps)]
    store = Store(options.results or matrix.root / RESULTS_FOLDER)
    with open_runtimes() as runtimes:
        ours = [store.folder.resolve()]
        for folder in (options.export, options.prebuilt, options.against_from):
            if folder:  # it may hold sources too
                ours += exported_files(folder.resolve())
        snapshot = Snapshot(matrix.root, runtimes.scratch / "sources", steps, ours)
        cache = StepCache(runtimes.scratch)
        yield Context(matrix, options, observer, snapshot, runtimes, cache, Machine(len(tasks), options.jobs), store)
        cache.trim()
