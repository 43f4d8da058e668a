"""Runs a plan: variants side by side, then the benchmarks, one at a time on a machine with nothing else to do."""

import threading
from collections import deque
from collections.abc import Callable, Sequence

from crosswarp.matrix.model import Matrix
from crosswarp.pipeline.context import Observer, Options, open_context
from crosswarp.pipeline.plan import Task
from crosswarp.pipeline.steps.bench.baselines import Baselines
from crosswarp.pipeline.variant_run import VariantRun
from crosswarp.results import Result


def run_plan(matrix: Matrix, tasks: Sequence[Task], options: Options, observer: Observer | None = None) -> list[Result]:
    """One result for each step of each task, in their order. A step that fails or can't run is a result too."""
    with open_context(matrix, tasks, options, observer or Observer()) as context:
        baselines = Baselines(context, run_plan)
        runs = [VariantRun(context, task, baselines) for task in tasks]

        def all_but_benchmarks(run: VariantRun) -> None:
            run.build()
            run.checks(bench=False)
            context.machine.variant_done()

        side_by_side(runs, all_but_benchmarks, context.machine.lanes)
        for run in runs:
            run.checks(bench=True)
        return [run.results[step] for run in runs for step in run.task.steps]


def side_by_side(runs: Sequence[VariantRun], work: Callable[[VariantRun], None], lanes: int) -> None:
    """Daemon threads, not an executor's: after Ctrl-C, nothing may wait for an image that is still being built."""
    waiting = deque(runs)
    errors: list[BaseException] = []

    def lane() -> None:
        while True:
            try:
                run = waiting.popleft()
            except IndexError:
                return
            try:
                work(run)
            except BaseException as error:
                errors.append(error)

    threads = [threading.Thread(target=lane, daemon=True) for _ in range(lanes)]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        waiting.clear()
    if errors:
        raise errors[0]
