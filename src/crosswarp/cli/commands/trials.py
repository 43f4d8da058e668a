"""The `crosswarp trials` command."""

from pathlib import Path

import click

from crosswarp.cli.options import matrix_option
from crosswarp.git.calls import head
from crosswarp.github.jobs import job_matrix, trial_jobs
from crosswarp.matrix.load import find_matrix
from crosswarp.storage import RESULTS_FOLDER
from crosswarp.triage.files import ReportFiles, merged_reports


@click.command("trials")
@matrix_option
def command(matrix_path: Path | None) -> None:
    """Print, as a GitHub job matrix, the runs of a trial revert that `triage` could not do on this machine.

    \b
      crosswarp trials
      crosswarp triage --resume --results downloaded    once those jobs have run
    """
    matrix = find_matrix(matrix_path)
    commit = head(matrix.root)
    records = ReportFiles(matrix.root / RESULTS_FOLDER).load()
    # A verdict holds only for the HEAD that it was made at, so ignore the reports of other commits.
    reports = [report for report in merged_reports(records) if report.head == commit]
    jobs = trial_jobs(matrix, reports)
    click.echo(job_matrix(jobs))
