import sys
from pathlib import Path

import click

from crosswarp.cli.options import matrix_option, runtime_option, tier_option, variant_option
from crosswarp.cli.output import format_option, print_json
from crosswarp.errors import UsageError
from crosswarp.matrix.load import find_matrix
from crosswarp.pipeline.context import Options
from crosswarp.pipeline.export import exported_names
from crosswarp.pipeline.plan import make_plan
from crosswarp.pipeline.runner import run_plan
from crosswarp.reports.progress import progress
from crosswarp.reports.terminal import summary
from crosswarp.results import exit_code
from crosswarp.runtimes.model import RuntimeName
from crosswarp.storage import RESULTS_FOLDER

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command("run")
@variant_option
@tier_option
@click.option("--step", "steps", multiple=True, metavar="S", help="Only this check, after the build. May be repeated.")
@click.option("--export", type=_FOLDER, help="Write the builds here, for checking on another machine.")
@click.option("--from", "prebuilt", type=_FOLDER, help="Check the builds in this export instead of building.")
@click.option("--no-cache", is_flag=True, help="Run steps that have passed before, too.")
@click.option("-j", "--jobs", type=click.IntRange(1), help="Compilers at once. Default: as cores and memory allow.")
@runtime_option
@matrix_option
@format_option()
def command(
    patterns: tuple[str, ...],
    tier: str | None,
    steps: tuple[str, ...],
    export: Path | None,
    prebuilt: Path | None,
    no_cache: bool,
    jobs: int | None,
    runtime: RuntimeName | None,
    matrix_path: Path | None,
    output_format: str,
) -> None:
    """Build each variant, audit it, then run its checks.

    With no options, outside CI, it does all that this machine can, and lists the rest.

    \b
      crosswarp run
      crosswarp run -v 'cuda12*' --step smoke
      crosswarp run --tier pr --export builds    # then, beside a GPU:
      crosswarp run --from builds --step accuracy
    """
    if export and prebuilt:
        raise UsageError("--export builds and --from doesn't; use one of them")
    matrix = find_matrix(matrix_path)
    if prebuilt and not (patterns or tier):
        patterns = tuple(exported_names(prebuilt))
    tasks = make_plan(matrix, patterns, tier, steps, exporting=bool(export))
    flags = {"--from": prebuilt, "--runtime": runtime, "--matrix": matrix_path}
    options = Options(
        runtime=runtime,
        export=export,
        prebuilt=prebuilt,
        fresh=frozenset(step for task in tasks for step in task.steps if no_cache),
        jobs=jobs,
        flags=tuple(word for flag, value in flags.items() if value for word in (flag, str(value))),
    )
    with progress() as observer:
        results = run_plan(matrix, tasks, options, observer)
    if output_format == "json":
        print_json(results=results)
    else:
        click.echo("\n" + summary(results, matrix.root / RESULTS_FOLDER))
    sys.exit(exit_code(results))
