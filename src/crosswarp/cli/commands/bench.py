import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
from msgspec.structs import asdict

from crosswarp.bench.comparison import Speed
from crosswarp.cli.options import matrix_option, repeat_flags, runtime_option, tier_option, variant_option
from crosswarp.cli.output import format_option, print_json
from crosswarp.errors import Exit, UsageError
from crosswarp.git.calls import resolve
from crosswarp.matrix import values
from crosswarp.matrix.load import find_matrix
from crosswarp.pipeline.context import Options
from crosswarp.pipeline.export import exported_names
from crosswarp.pipeline.runner import run_plan
from crosswarp.pipeline.steps.bench.plan import bench_plan
from crosswarp.reports.columns import columns
from crosswarp.reports.progress import progress
from crosswarp.reports.terminal import paint, summary
from crosswarp.results import Result, Status, exit_code
from crosswarp.runtimes.model import RuntimeName
from crosswarp.storage import RESULTS_FOLDER
from crosswarp.words import printable

_FOLDER = click.Path(file_okay=False, path_type=Path)
_LIKE = {Speed.SLOWER: Status.FAILED, Speed.INCONCLUSIVE: Status.NOT_RUN}


@click.command("bench")
@click.option(
    "--against",
    metavar="REV",
    help="The baseline. Default: the merge base, else the check's `baseline`, else the newest release.",
)
@click.option("--against-from", type=_FOLDER, help="Take the baseline's builds from this export.")
@click.option("--from", "prebuilt", type=_FOLDER, help="Take the working tree's builds from this export.")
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
    exported = [exported_names(folder) for folder in (prebuilt, against_from) if folder]
    if exported and not (patterns or tier):
        patterns = tuple(exported[0])
    options = Options(
        runtime=runtime,
        prebuilt=prebuilt,
        against=resolve(matrix.root, against) if against is not None else None,
        against_from=against_from,
        flags=repeat_flags(runtime, matrix_path, prebuilt),
    )
    tasks, left_out = bench_plan(matrix, patterns, tier, steps, options, threshold=threshold, budget=budget)
    with progress() as observer:
        results = run_plan(matrix, tasks, options, observer) + left_out
    if output_format == "json":
        comparisons = [{"variant": r.variant, "step": r.step, **asdict(c)} for r in results for c in r.comparisons]
        print_json(comparisons=comparisons, results=results)
    else:
        click.echo("\n".join(["", *_table(results), summary(results, matrix.root / RESULTS_FOLDER)]))
    sys.exit(_exit_code(results))


def _exit_code(results: Sequence[Result]) -> Exit:
    """A comparison was asked for, so timings without one don't do."""
    code = exit_code(results)
    if code is Exit.OK and not any(result.comparisons for result in results):
        return Exit.UNAVAILABLE
    return code


def _table(results: Sequence[Result]) -> Iterator[str]:
    for result in results:
        if result.comparisons:
            yield f"{result.variant} {result.step}, against {(result.baseline or 'the export')[:12]}"
            rows = [
                [
                    f"  {' '.join(printable(item.name).split())}",
                    item.change,
                    f"{len(item.ratios)} pair{'s' * (len(item.ratios) != 1)}",
                    paint(item.verdict, _LIKE.get(item.verdict, Status.PASSED)),
                ]
                for item in result.comparisons
            ]
            yield from (*columns(rows), "")
