"""`crosswarp run`."""

import sys
from typing import Any

import click

from crosswarp.cli.options import matrix_option, tier_option, variant_option
from crosswarp.cli.output import format_option, print_json
from crosswarp.cli.running import RunRequest, run_options
from crosswarp.matrix.load import find_matrix
from crosswarp.pipeline.exported_variants import exported_variants
from crosswarp.pipeline.plan import make_plan
from crosswarp.reports.terminal import summary
from crosswarp.results import exit_code
from crosswarp.storage import RESULTS_FOLDER


@click.command("run")
@variant_option
@tier_option
@click.option("--step", "steps", multiple=True, metavar="S", help="Only this check, after the build. May be repeated.")
@run_options
@matrix_option
@format_option()
def command(
    patterns: tuple[str, ...], tier: str | None, steps: tuple[str, ...], output_format: str, **request_options: Any
) -> None:
    """Build each variant, audit it, then run its checks.

    With no options, outside CI, it does all that this machine can, and lists the rest.

    \b
      crosswarp run
      crosswarp run -v 'cuda12*' --step smoke
      crosswarp run --tier pr --since origin/main
      crosswarp run --tier pr --export builds    # then, beside a GPU:
      crosswarp run --from builds --step accuracy
    """
    request = RunRequest(**request_options)
    matrix = find_matrix(request.matrix_path)
    if request.prebuilt and not patterns and not tier:
        # With --from and no selection, take the variants from the export.
        patterns = tuple(exported_variants(matrix, request.prebuilt, steps))
    tasks = make_plan(matrix, patterns, tier, steps, exporting=bool(request.export))
    results = request.run(matrix, tasks)
    if output_format == "json":
        print_json(results=results)
    else:
        click.echo("\n" + summary(results, matrix.root / RESULTS_FOLDER))
    sys.exit(exit_code(results))
