"""`crosswarp plan`."""

from pathlib import Path

import click

from crosswarp.cli.options import (
    FILE,
    FOLDER,
    check_sweep_options,
    matrix_option,
    row_option,
    runtime_option,
    tier_option,
    variant_option,
)
from crosswarp.cli.output import format_option, print_json
from crosswarp.errors import UsageError
from crosswarp.matrix.load import find_matrix
from crosswarp.matrix.selection import select
from crosswarp.pipeline.preview import preview
from crosswarp.reports.plan import full_impact, impact_table, unbuilt_line, variants_for_json, variants_table
from crosswarp.runtimes.model import RuntimeName
from crosswarp.storage import valid_utf8, write_json
from crosswarp.words import one_line


@click.command("plan")
@variant_option
@tier_option
@click.option("--since", metavar="REV", help="Say which variants the changes since REV can affect, and why.")
@click.option("--save", type=FILE, help="Write the results expected from CI's jobs to this file, for `report --plan`.")
@click.option("--no-gpu-jobs", is_flag=True, help="Plan no job on a GPU runner. Their checks stay required.")
@row_option
@click.option("--sweep", is_flag=True, help="List the supported pairs of toolkit and arch that no variant builds.")
@click.option("--history", type=FOLDER, help="Order the sweep by the history in this folder. Default: .crosswarp.")
@click.option("--most-jobs", type=click.IntRange(1), metavar="N", help="Give the sweep at most this many CI jobs.")
@runtime_option
@matrix_option
@format_option("github")
def command(
    patterns: tuple[str, ...],
    tier: str | None,
    since: str | None,
    save: Path | None,
    no_gpu_jobs: bool,
    rows: tuple[str, ...],
    sweep: bool,
    history: Path | None,
    most_jobs: int | None,
    runtime: RuntimeName | None,
    matrix_path: Path | None,
    output_format: str,
) -> None:
    """List the variants, how each would run here, and which a change needs. Nothing is downloaded.

    \b
      crosswarp plan
      crosswarp plan --tier pr --since origin/main
      crosswarp plan --sweep
      crosswarp plan --tier pr --format github --save /tmp/plan.json    a job matrix
    """
    check_sweep_options(
        sweep,
        only_with={"--history": history, "--most-jobs": most_jobs},
        never_with={"--tier": tier, "--row": rows, "--since": since},
    )
    matrix = find_matrix(matrix_path, rows=rows)
    # The imports below are made only when needed, because they would take a fifth of a plain `plan`'s time.
    if sweep:
        from crosswarp.cli import sweeping

        sweeping.plan(
            matrix, patterns, runtime, history=history, most_jobs=most_jobs, save=save, output_format=output_format
        )
        return

    variants = select(matrix, patterns, tier)
    if output_format == "github" and rows:
        raise UsageError("a job runs a variant's nox sessions, and a --row has none; add the row to matrix.yaml")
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
        is_whole_matrix = not patterns and not tier and not rows
        line = unbuilt_line(matrix) if is_whole_matrix else None
        if line:
            click.echo(f"\n{line}")
