import os
import sys
from pathlib import Path

import click

from crosswarp.cli.options import matrix_option
from crosswarp.cli.output import format_option, print_json
from crosswarp.errors import UsageError
from crosswarp.findings import Finding
from crosswarp.git.calls import head, resolve
from crosswarp.github import place
from crosswarp.matrix.load import find_matrix
from crosswarp.matrix.model import Matrix
from crosswarp.pipeline.store import Store
from crosswarp.reports import merge, terminal
from crosswarp.reports.junit import junit
from crosswarp.reports.markup import fit
from crosswarp.reports.overview import Overview
from crosswarp.reports.summary import SUMMARY_BYTES, summary_blocks
from crosswarp.results import Result
from crosswarp.storage import RESULTS_FOLDER, own_folder
from crosswarp.words import one_line, some

_FILE = click.Path(dir_okay=False, path_type=Path)
_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command("report")
@click.argument("folders", nargs=-1, metavar="[DIR]...", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--plan", type=_FILE, help="From `plan --save`: fail unless each planned step has a result.")
@click.option("--commit", metavar="REV", help="Report on this commit. Default: the plan's, else HEAD.")
@click.option("--output", type=_FOLDER, help="Where the files go. Default: .crosswarp/report.")
@click.option("--history", type=_FOLDER, help="Add these results to the history in this folder, and chart that.")
@click.option("--step-summary", type=_FILE, help="Also append the Markdown here, as to $GITHUB_STEP_SUMMARY.")
@click.option("--no-guards", is_flag=True, help="Don't scan the sources for the page's list of guards.")
@click.option("--publish", is_flag=True, help="In a pull request's run, put the Markdown in our one comment on it.")
@matrix_option
@format_option()
def command(
    folders: tuple[Path, ...],
    plan: Path | None,
    commit: str | None,
    output: Path | None,
    history: Path | None,
    step_summary: Path | None,
    no_guards: bool,
    publish: bool,
    matrix_path: Path | None,
    output_format: str,
) -> None:
    """Merge stored results into index.html, summary.md and junit.xml. It exits as `run` would.

    Each DIR holds results folders, at any depth. Default: .crosswarp. A result of another commit counts as not run.

    \b
      crosswarp report
      crosswarp report downloaded --plan plan.json --step-summary "$GITHUB_STEP_SUMMARY"
    """
    from crosswarp.reports.page.render import render

    if plan and commit:
        raise UsageError("a plan names its own commit; use only one of --plan and --commit")
    matrix = find_matrix(matrix_path, required=False)
    stores = list(merge.find_stores(folders)) if folders else [Store(matrix.root / RESULTS_FOLDER)]
    stored = merge.stored_results(stores)
    expected = merge.read_plan(plan) if plan else merge.without_plan(matrix, _commit(matrix, commit, stored))
    # A plan lists its own steps, and today's matrix.yaml says nothing of another commit's.
    if not plan and (not commit or expected.commit == head(matrix.root)):
        stored = _without_deleted_steps(matrix, stored, expected.commit)
    overview = Overview(expected.commit, merge.merge(expected, stored), expected.warnings)
    keep = Store(history) if history else None
    past = merge.past_results([keep] if keep else stores, overview.results, keep)
    guards = _guards(matrix) if matrix.path and not no_guards and head(matrix.root) == expected.commit else None

    folder = own_folder(output) if output else own_folder(matrix.root / RESULTS_FOLDER, "report")
    markdown = fit([*summary_blocks(overview), place.run_link()], SUMMARY_BYTES).encode()
    (folder / "summary.md").write_bytes(markdown)
    (folder / "junit.xml").write_bytes(junit(overview))
    (folder / "index.html").write_bytes(render(overview, matrix, past, guards).encode())
    if step_summary:
        with step_summary.open("ab") as file:
            file.write(markdown)
    if output_format == "json":
        print_json(commit=overview.commit, results=overview.results)
    else:
        click.echo(terminal.summary(overview.results, folder))
        click.echo(f"{overview.headline}, at {overview.subject}: {os.path.relpath(folder / 'index.html')}")
    if publish:
        _comment(overview)
    sys.exit(overview.exit)


def _commit(matrix: Matrix, named: str | None, stored: list[Result]) -> str | None:
    if not stored:
        raise UsageError("no results are stored there; make some with `crosswarp run`")
    if named:
        return resolve(matrix.root, named)
    return head(matrix.root) or max(stored, key=lambda result: result.time).commit


def _without_deleted_steps(matrix: Matrix, stored: list[Result], commit: str | None) -> list[Result]:
    deleted = merge.deleted_steps(matrix, stored)
    names = [f"{r.step}({r.variant})" for r in stored if (r.variant, r.step) in deleted and r.commit == commit]
    if names:
        click.echo(one_line(f"note: left out {some(names, 3)}, which matrix.yaml no longer has"), err=True)
    return [result for result in stored if (result.variant, result.step) not in deleted]


def _guards(matrix: Matrix) -> list[Finding]:
    from crosswarp.guards.scan import scan
    from crosswarp.preprocessor.project import Project
    from crosswarp.rules.suppression import BASELINE, AcceptedFindings

    return scan(Project(matrix), AcceptedFindings(matrix.root / BASELINE)).findings


def _comment(overview: Overview) -> None:
    from crosswarp.github.client import GitHub
    from crosswarp.github.comments import PULL_COMMENT, put_comment

    if not (number := place.pull_request()):
        raise UsageError("--publish comments on a pull request, and GITHUB_REF names none, like refs/pull/7/merge")
    with GitHub.from_environment() as github:
        address = put_comment(github, number, PULL_COMMENT, [*summary_blocks(overview), place.run_link()])
    click.echo(f"commented at {address}", err=True)
