"""What `run --sweep` and `plan --sweep` do."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click

from crosswarp.cli.options import repeat_flags
from crosswarp.cli.output import print_json
from crosswarp.cli.running import RunRequest
from crosswarp.errors import Exit
from crosswarp.git.calls import head
from crosswarp.github.jobs import MOST_JOBS, job_matrix, sweep_jobs
from crosswarp.matrix.model import AUDIT, BUILD, Matrix
from crosswarp.pipeline.budget import TimeBudget
from crosswarp.pipeline.context import Options
from crosswarp.pipeline.store import Store
from crosswarp.pipeline.sweep.building import run_sweep
from crosswarp.pipeline.sweep.disk import DiskBound
from crosswarp.pipeline.sweep.outcomes import pair_outcomes
from crosswarp.pipeline.sweep.plan import obstacle_anywhere, obstacle_here, plan_sweep
from crosswarp.reports import sweep
from crosswarp.reports.progress import progress
from crosswarp.results import exit_code
from crosswarp.runtimes.model import RuntimeName
from crosswarp.storage import RESULTS_FOLDER, write_json
from crosswarp.words import one_line

DEFAULT_DISK = 10 << 30


def run(
    matrix: Matrix,
    patterns: Sequence[str],
    request: RunRequest,
    *,
    budget: float | None,
    disk: int | None,
    output_format: str,
) -> Exit:
    """Run a sweep, and print what became of each pair."""
    time_budget = TimeBudget(budget)
    store = Store(matrix.root / RESULTS_FOLDER)
    groups = plan_sweep(matrix, patterns, store.history(), partial(obstacle_here, runtime=request.runtime))
    options = Options(
        runtime=request.runtime,
        fresh=frozenset({BUILD, AUDIT} if request.no_cache else ()),
        jobs=request.jobs,
        repeat_flags=repeat_flags(request.runtime, request.matrix_path),
    )
    with progress() as observer:
        swept = run_sweep(matrix, groups, options, observer, budget=time_budget, disk=DiskBound(disk or DEFAULT_DISK))

    for warning in swept.warnings:
        click.echo(f"warning: {one_line(warning)}", err=True)
    if output_format == "json":
        pairs = sweep.outcomes_for_json(pair_outcomes(swept.results))
        print_json(pairs=pairs, results=swept.results, warnings=swept.warnings)
    elif groups:
        click.echo("\n" + sweep.summary(swept.results, store.folder))
    else:
        click.echo(sweep.NOTHING_TO_SWEEP)
    return exit_code(swept.results)


def plan(
    matrix: Matrix,
    patterns: Sequence[str],
    runtime: RuntimeName | None,
    *,
    history: Path | None,
    most_jobs: int | None,
    save: Path | None,
    output_format: str,
) -> None:
    """Print the toolkits that a sweep would build, in order."""
    past = Store(history or matrix.root / RESULTS_FOLDER).history()
    if save or output_format == "github":
        # The jobs run elsewhere, so what this machine can install doesn't matter.
        groups = plan_sweep(matrix, patterns, past, obstacle_anywhere)
        jobs, expected = sweep_jobs(groups, head(matrix.root), most_jobs or MOST_JOBS)
        if save:
            write_json(save, expected)
        if output_format == "github":
            click.echo(job_matrix(jobs))
            return
    else:
        groups = plan_sweep(matrix, patterns, past, partial(obstacle_here, runtime=runtime))

    if output_format == "json":
        print_json(toolkits=sweep.groups_for_json(groups))
    else:
        click.echo(sweep.plan_table(groups))
