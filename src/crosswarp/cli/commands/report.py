"""`crosswarp report`."""

import os
import sys
from pathlib import Path

import click

from crosswarp.cli.options import FILE, FOLDER, matrix_option, row_option
from crosswarp.cli.output import format_option, print_json
from crosswarp.errors import UsageError
from crosswarp.github.run_context import run_link
from crosswarp.matrix.load import find_matrix
from crosswarp.reports import sweep, terminal
from crosswarp.reports.gathering import PAGE_FILE, gather, write_files
from crosswarp.storage import RESULTS_FOLDER, own_folder
from crosswarp.words import one_line, some


@click.command("report")
@click.argument("folders", nargs=-1, metavar="[DIR]...", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--plan",
    "plans",
    multiple=True,
    type=FILE,
    help="From `plan --save`: each planned step must have a result. May be repeated.",
)
@click.option("--commit", metavar="REV", help="Report on this commit. Default: the plan's, else HEAD.")
@click.option("--output", type=FOLDER, help="Where the files go. Default: .crosswarp/report.")
@click.option("--history", type=FOLDER, help="Add these results to the history in this folder, and chart that.")
@click.option("--step-summary", type=FILE, help="Also append the Markdown here, as to $GITHUB_STEP_SUMMARY.")
@click.option("--no-guards", is_flag=True, help="Don't scan the sources for the page's list of guards.")
@click.option("--publish", is_flag=True, help="In a pull request's run, put the Markdown in a single comment on it.")
@row_option
@matrix_option
@format_option()
def command(
    folders: tuple[Path, ...],
    plans: tuple[Path, ...],
    commit: str | None,
    output: Path | None,
    history: Path | None,
    step_summary: Path | None,
    no_guards: bool,
    publish: bool,
    rows: tuple[str, ...],
    matrix_path: Path | None,
    output_format: str,
) -> None:
    """Merge stored results into index.html, summary.md and junit.xml. It exits as `run` would.

    Each DIR holds results folders, at any depth. Default: .crosswarp. A result of another commit counts as not run.

    \b
      crosswarp report
      crosswarp report downloaded --plan plan.json --step-summary "$GITHUB_STEP_SUMMARY"
    """
    if plans and commit:
        raise UsageError("a plan names its own commit; use only one of --plan and --commit")
    matrix = find_matrix(matrix_path, required=False, rows=rows)
    contents = gather(matrix, folders, plans=plans, revision=commit, history=history, scan_guards=not no_guards)
    if contents.of_deleted_steps:
        names = [f"{result.step}({result.variant})" for result in contents.of_deleted_steps]
        click.echo(one_line(f"note: left out {some(names, 3)}, which matrix.yaml no longer has"), err=True)

    if output:
        folder = own_folder(output)
    else:
        folder = own_folder(matrix.root / RESULTS_FOLDER, "report")
    markdown = write_files(contents, matrix, folder, footer=run_link())
    if step_summary:
        with step_summary.open("ab") as file:
            file.write(markdown)

    overview = contents.overview
    if output_format == "json":
        print_json(commit=overview.commit, results=overview.results)
    else:
        if overview.of_variants or not overview.of_pairs:
            click.echo(terminal.summary(overview.of_variants, folder))
        if overview.of_pairs:
            click.echo("\n" + sweep.summary(overview.of_pairs, folder))
        click.echo(f"{overview.headline}, at {overview.subject}: {os.path.relpath(folder / PAGE_FILE)}")
    if publish:
        from crosswarp.github.publish import publish_summary  # imported late, because it loads all of triage

        click.echo(f"commented at {publish_summary(overview)}", err=True)
    sys.exit(overview.exit)
