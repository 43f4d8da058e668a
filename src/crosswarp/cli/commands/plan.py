from pathlib import Path

import click

from crosswarp.cli.options import matrix_option, runtime_option, tier_option, variant_option
from crosswarp.cli.output import format_option, print_json
from crosswarp.matrix.load import find_matrix
from crosswarp.pipeline.plan import select
from crosswarp.pipeline.preview import Preview, preview
from crosswarp.reports.columns import columns
from crosswarp.runtimes.model import RuntimeName


@click.command("plan")
@variant_option
@tier_option
@runtime_option
@matrix_option
@format_option()
def command(
    patterns: tuple[str, ...],
    tier: str | None,
    runtime: RuntimeName | None,
    matrix_path: Path | None,
    output_format: str,
) -> None:
    """List the variants, and how each would run here. Nothing is downloaded.

    \b
      crosswarp plan
      crosswarp plan --tier pr --format json
    """
    previews = [preview(variant, runtime) for variant in select(find_matrix(matrix_path), patterns, tier)]
    if output_format == "json":
        print_json(variants=previews)
        return
    rows = [[item.name, " ".join(item.archs), " ".join(item.tiers), _here(item)] for item in previews]
    click.echo("\n".join(columns([["variant", "archs", "tiers", "here"], *rows])))


def _here(item: Preview) -> str:
    if not item.runtime:
        return f"not run: {item.obstacle}"
    steps = ", ".join(step for step in item.steps if step not in item.needs_gpu)
    return f"{item.runtime}: {steps}" + (f"; no GPU for {', '.join(item.needs_gpu)}" if item.needs_gpu else "")
