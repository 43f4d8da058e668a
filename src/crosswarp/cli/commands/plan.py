from pathlib import Path

import click
from msgspec.structs import asdict

from crosswarp.cli.options import matrix_option, runtime_option, tier_option, variant_option
from crosswarp.cli.output import format_option, print_json
from crosswarp.git.calls import head
from crosswarp.github.jobs import job_matrix, plan_jobs
from crosswarp.matrix.load import find_matrix
from crosswarp.matrix.selection import select
from crosswarp.pipeline.affected import Effect, Impact, needed_since
from crosswarp.pipeline.preview import Preview, preview
from crosswarp.reports.columns import columns
from crosswarp.runtimes.model import RuntimeName
from crosswarp.storage import storable, write_json
from crosswarp.words import one_line


@click.command("plan")
@variant_option
@tier_option
@click.option("--since", metavar="REV", help="Say which variants the changes since REV can affect, and why.")
@click.option(
    "--save",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the results that CI's jobs owe to this file, for `report --plan`.",
)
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
    if since:
        impact = needed_since(matrix, variants, since)
    else:
        impact = Impact({variant.name: Effect(dict.fromkeys(variant.step_names, ""), "") for variant in variants})
    warnings = tuple(map(storable, impact.warnings))
    for warning in warnings:
        click.echo(f"warning: {one_line(warning)}", err=True)
    if save or output_format == "github":
        jobs, expected = plan_jobs(variants, impact, head(matrix.root), gpu_jobs=not no_gpu_jobs)
        if output_format == "github":
            click.echo(job_matrix(jobs))
        if save:
            write_json(save, expected)
    if output_format == "github":
        return
    previews = [(preview(variant, runtime), impact.variants[variant.name]) for variant in variants]
    if output_format == "json":
        print_json(variants=[asdict(item) | _fields(effect) for item, effect in previews], warnings=warnings)
    elif since:
        rows = [[item.name, _needed(item, effect), one_line(effect.reason)] for item, effect in previews]
        click.echo("\n".join(columns([["variant", "needs", "why"], *rows])))
    else:
        rows = [[item.name, " ".join(item.archs), " ".join(item.tiers), _here(item)] for item, _ in previews]
        click.echo("\n".join(columns([["variant", "archs", "tiers", "here"], *rows])))


def _fields(effect: Effect) -> dict[str, object]:
    return {"affected": bool(effect.steps), "reason": storable(effect.reason) or None, "needed": list(effect.steps)}


def _needed(item: Preview, effect: Effect) -> str:
    return "every step" if len(effect.steps) == len(item.steps) else ", ".join(effect.steps) or "nothing: not run"


def _here(item: Preview) -> str:
    if not item.runtime:
        return f"not run: {item.obstacle}"
    steps = ", ".join(step for step in item.steps if step not in item.needs_gpu)
    return f"{item.runtime}: {steps}" + (f"; no GPU for {', '.join(item.needs_gpu)}" if item.needs_gpu else "")
