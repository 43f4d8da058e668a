import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import click

from crosswarp.cli.options import matrix_option, repeat_flags, runtime_option, tier_option, variant_option
from crosswarp.cli.output import format_option, print_json
from crosswarp.errors import Exit, UsageError
from crosswarp.matrix import values
from crosswarp.matrix.load import find_matrix
from crosswarp.matrix.model import AUDIT, Matrix
from crosswarp.pipeline.context import Options
from crosswarp.pipeline.plan import make_plan
from crosswarp.reports.terminal import label, paint
from crosswarp.reports.triage import markdown
from crosswarp.results import Result, Status
from crosswarp.runtimes.model import RuntimeName
from crosswarp.storage import RESULTS_FOLDER
from crosswarp.triage import resuming, session
from crosswarp.triage.commit_runner import Watcher
from crosswarp.triage.files import ReportFiles
from crosswarp.triage.model import Report, Verdict
from crosswarp.triage.past import read_results
from crosswarp.words import printable


class _Progress(Watcher):
    def ran(self, where: str, result: Result) -> None:
        if result.step != AUDIT or result.status is Status.FAILED:
            click.echo(f"{where}: {result.variant} {result.step}: {paint(label(result), result.status)}", err=True)


@click.command("triage")
@variant_option
@tier_option
@click.option("--step", "steps", multiple=True, metavar="S", help="Only this check, and the build. May be repeated.")
@click.option(
    "--good", metavar="REV", help="A commit that passed. Default: the last one on record, else it looks back."
)
@click.option(
    "--results",
    "folders",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Also read the results of other machines, anywhere below DIR. May be repeated.",
)
@click.option("--budget", type=values.seconds, metavar="TIME", help="Stop after this long, such as 45m.")
@click.option("--resume", is_flag=True, help="Run nothing: decide the stored reports again, with --results.")
@click.option("--publish", "issues", is_flag=True, help="Open, update or close one GitHub issue for each cause.")
@click.option("--revert-pr", is_flag=True, help="Open a draft pull request for each verified revert.")
@runtime_option
@matrix_option
@format_option()
def command(
    patterns: tuple[str, ...],
    tier: str | None,
    steps: tuple[str, ...],
    good: str | None,
    folders: tuple[Path, ...],
    budget: float | None,
    resume: bool,
    issues: bool,
    revert_pr: bool,
    runtime: RuntimeName | None,
    matrix_path: Path | None,
    output_format: str,
) -> None:
    """Find the commit that broke a variant, and try its revert.

    It works in a scratch clone, and writes its reports to .crosswarp/triage.

    \b
      crosswarp triage
      crosswarp triage -v rocm6.4 --good v1.2 --budget 30m
      crosswarp triage --resume --results gpu-results --publish
    """
    if resume and (patterns or steps or good or budget):
        raise UsageError("--resume runs nothing, so it takes no --variant, --step, --good or --budget")
    matrix = find_matrix(matrix_path)
    files = ReportFiles(matrix.root / RESULTS_FOLDER)
    imported = read_results(folders)
    github = None
    if issues or revert_pr:
        from crosswarp.github.client import GitHub

        github = GitHub.from_environment()  # a missing token is better found before the search
    with github or nullcontext():
        if resume:
            findings = resuming.resume(files.load(), imported, matrix)
        else:
            tasks = make_plan(matrix, patterns, tier, steps)
            options = Options(runtime=runtime, flags=repeat_flags(runtime, matrix_path))
            request = session.TriageRequest(tasks=tasks, good=good, imported=imported, budget=budget, options=options)
            findings = session.triage(matrix, request, _Progress())
        reports = files.save(findings.records, findings.examined, markdown)
        if output_format == "json":
            print_json(reports=reports)
        else:
            click.echo(_text(reports, findings.at_head, files))
        if github:
            from crosswarp.github.publish import publish

            def bundle(report: Report) -> Path:
                return files.path(report, ".bundle")

            for line in publish(
                github, reports, findings.at_head, root=matrix.root, bundle=bundle, issues=issues, revert_pr=revert_pr
            ):
                click.echo(line, err=True)
    sys.exit(_exit_code(reports, findings.at_head, matrix))


def _text(reports: Sequence[Report], at_head: Sequence[Result], files: ReportFiles) -> str:
    if reports:
        return "\n\n".join(f"{printable(markdown(r))}\nSaved: {os.path.relpath(files.path(r, '.md'))}" for r in reports)
    passed = sum(result.status is Status.PASSED for result in at_head)
    skipped = [f"{result.variant} {result.step}" for result in at_head if result.status is Status.NOT_RUN]
    measured = [f"{result.variant} {result.step}" for result in at_head if result.status is Status.MEASURED]
    parts = [f"No report: {passed} steps passed at HEAD"]
    if skipped:
        parts.append(f"not run: {', '.join(skipped)}")
    if measured:
        parts.append(f"timings with no verdict: {', '.join(measured)}")
    return "; ".join(parts)


def _exit_code(reports: Sequence[Report], at_head: Sequence[Result], matrix: Matrix) -> Exit:
    canaries = {variant.name for variant in matrix.variants if variant.canary}
    standing = [r for r in reports if r.verdict is not Verdict.ALREADY_FIXED and not canaries.issuperset(r.variants)]
    if any(report.cause for report in standing):
        return Exit.FAILED
    nothing_ran = at_head and all(result.status is Status.NOT_RUN for result in at_head)
    return Exit.UNAVAILABLE if standing or nothing_ran else Exit.OK
