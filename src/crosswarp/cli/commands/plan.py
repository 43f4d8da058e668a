"""`crosswarp plan`."""

from pathlib import Path

import click

from crosswarp.cli.options import FILE, matrix_option, runtime_option, tier_option, variant_option
from crosswarp.cli.output import format_option, print_json
from crosswarp.matrix.load import find_matrix
from crosswarp.matrix.selection import select
from crosswarp.pipeline.preview import preview
from crosswarp.reports.plan import full_impact, impact_table, variants_for_json, variants_table
from crosswarp.runtimes.model import RuntimeName
from crosswarp.storage import valid_utf8, write_json
from crosswarp.words import one_line


@click.command("plan")
@variant_option
@tier_option
@click.option("--since", metavar="REV", help="Say which variants the changes since REV can affect, and why.")
@click.option("--save", type=FILE, help="Write the results expected from CI's jobs to this file, for `report --plan`.")
@click.option("--no-gpu-jobs", is_flag=True, help="Plan no job on a GPU runner. Their checks stay required.")
@runtime_option
@matrix_option
@format_option("github")
def command(
    patterns: tuple[str, ...],
    tier: str | None,
    since: str | None,
    save: Path | None,
    no_gpu_jobs: bool,
    runtime: RuntimeName | None,
    matrix_path: Path | None,
    output_format: str,
) -> None:
    """List the variants, how each would run here, and which a change needs. Nothing is downloaded.

    \b
      crosswarp plan
      crosswarp plan --tier pr --since origin/main
      crosswarp plan --tier pr --format github --save /tmp/plan.json    a job matrix
    """
    matrix = find_matrix(matrix_path)
    variants = select(matrix, patterns, tier)
    # The imports below are made only when needed, because they would take a fifth of a plain `plan`'s time.
    if since:
        from crosswarp.pipeline.affected import needed_since

        impact = needed_since(matrix, variants, since, runtime)
    else:
        impact = full_impact(variants)
    # A warning may quote a file name that isn't valid UTF-8, which JSON can't hold.
    warnings = [valid_utf8(warning) for warning in impact.warnings]
    for warning in warnings:
        click.echo(f"warning: {one_line(warning)}", err=True)

    if save or output_format == "github":
        from crosswarp.git.calls import head
        from crosswarp.github.jobs import job_matrix, plan_jobs

        jobs, expected = plan_jobs(variants, impact, head(matrix.root), gpu_jobs=not no_gpu_jobs)
        if output_format == "github":
            click.echo(job_matrix(jobs))
        if save:
            write_json(save, expected)
    if output_format == "github":
        return  # the jobs run elsewhere, so what this machine can do doesn't matter

    previews = [preview(variant, runtime) for variant in variants]
    if output_format == "json":
        print_json(variants=variants_for_json(previews, impact), warnings=warnings)
    elif since:
        click.echo(impact_table(previews, impact))
    else:
        click.echo(variants_table(previews))
