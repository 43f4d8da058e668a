"""`crosswarp bench`."""

import sys
from pathlib import Path

import click

from crosswarp.cli.options import FOLDER, matrix_option, repeat_flags, runtime_option, tier_option, variant_option
from crosswarp.cli.output import format_option, print_json
from crosswarp.errors import UsageError
from crosswarp.git.calls import resolve
from crosswarp.matrix import values
from crosswarp.matrix.load import find_matrix
from crosswarp.pipeline.context import Options
from crosswarp.pipeline.export import exported_names
from crosswarp.pipeline.runner import run_plan
from crosswarp.pipeline.steps.bench.plan import bench_plan
from crosswarp.reports.comparisons import bench_exit_code, comparison_lines, comparisons_for_json
from crosswarp.reports.progress import progress
from crosswarp.reports.terminal import summary
from crosswarp.runtimes.model import RuntimeName
from crosswarp.storage import RESULTS_FOLDER


@click.command("bench")
@click.option(
    "--against",
    metavar="REV",
    help="The baseline. Default: the merge base, else the check's `baseline`, else the newest release.",
)
@click.option("--against-from", type=FOLDER, help="Take the baseline's builds from this export.")
@click.option("--from", "prebuilt", type=FOLDER, help="Take the working tree's builds from this export.")
@variant_option
@tier_option
@click.option("--step", "steps", multiple=True, metavar="S", help="Only this `bench` check. May be repeated.")
@click.option(
    "--threshold", type=values.percentage, metavar="3%", help="The smallest slowdown that must not be missed."
)
@click.option("--budget", type=values.seconds, metavar="10m", help="How long each check may sample.")
@runtime_option
@matrix_option
@format_option()
def command(
    against: str | None,
    against_from: Path | None,
    prebuilt: Path | None,
    patterns: tuple[str, ...],
    tier: str | None,
    steps: tuple[str, ...],
    threshold: float | None,
    budget: float | None,
    runtime: RuntimeName | None,
    matrix_path: Path | None,
    output_format: str,
) -> None:
    """Is the working tree slower than another revision?

    Builds both, and runs the working tree's `bench` checks on each until it can tell.

    \b
      crosswarp bench --against origin/main
      crosswarp bench --against v1.2 -v cuda12.4 --budget 30m
      crosswarp bench --from new --against-from old    # two exports
    """
    if against and against_from:
        raise UsageError("--against and --against-from both name the baseline; use one of them")
    matrix = find_matrix(matrix_path)
    # An export is a folder of builds from `run --export`. Read both now, so that a bad one fails before any build.
    names_by_export = [exported_names(folder) for folder in (prebuilt, against_from) if folder]
    if names_by_export and not patterns and not tier:
        # By default, select the variants that the first export holds.
        patterns = tuple(names_by_export[0])
    options = Options(
        runtime=runtime,
        prebuilt=prebuilt,
        against=resolve(matrix.root, against) if against is not None else None,
        against_from=against_from,
        repeat_flags=repeat_flags(runtime, matrix_path, prebuilt),
    )
    tasks, skipped_results = bench_plan(matrix, patterns, tier, steps, options, threshold=threshold, budget=budget)
    with progress() as observer:
        results = run_plan(matrix, tasks, options, observer) + skipped_results

    if output_format == "json":
        print_json(comparisons=comparisons_for_json(results), results=results)
    else:
        click.echo()
        for line in comparison_lines(results):
            click.echo(line)
        click.echo(summary(results, matrix.root / RESULTS_FOLDER))
    sys.exit(bench_exit_code(results))
