"""`guards --fix` and `--diff`."""

import click

from crosswarp.cli.output import print_json
from crosswarp.errors import BadInput
from crosswarp.findings import Finding
from crosswarp.guards.diff import unified
from crosswarp.guards.fix import Fixes, fix
from crosswarp.preprocessor.project import Project
from crosswarp.reports.findings import summary
from crosswarp.rules.applying import unreadable
from crosswarp.rules.suppression import AcceptedFindings
from crosswarp.runtimes.model import RuntimeName
from crosswarp.sources import files
from crosswarp.words import count, shown


def prepare(
    project: Project, baseline: AcceptedFindings, verify: tuple[tuple[str, ...], RuntimeName | None] | None
) -> Fixes:
    """`verify` is the variants and the runtime to verify with. A failed verification raises, and so writes nothing."""
    fixes = fix(project, baseline)
    if verify:
        from crosswarp.guards.verify import verify_rewrites

        for line in verify_rewrites(project, fixes.files, *verify):
            click.echo(line, err=True)
    return fixes


def write(project: Project, fixes: Fixes) -> tuple[list[Finding], list[Finding]]:
    """What is left, and what was fixed."""
    failed = []
    for path, rewrite in fixes.files.items():
        try:
            files.write(project.root / path, rewrite.old, rewrite.new)
        except (BadInput, OSError) as error:
            failed.append(unreadable(path, BadInput(f"can't write it: {error}")))
    unwritten = {finding.path for finding in failed}
    fixed = [finding for finding in fixes.fixed if finding.path not in unwritten]
    written = {path: rewrite for path, rewrite in fixes.files.items() if shown(path) not in unwritten}
    click.echo(f"Fixed {_extent(Fixes(written, fixed, []))}.", err=True)
    return [*fixes.left, *failed, *(finding for finding in fixes.fixed if finding.path in unwritten)], fixed


def print_diff(fixes: Fixes, assumptions: list[str], *, as_json: bool) -> None:
    diff = b"".join(line for path, rewrite in sorted(fixes.files.items()) for line in unified(path, *rewrite))
    if as_json:
        text = diff.decode(errors="replace")
        print_json(findings=[*fixes.fixed, *fixes.left], diff=text, assumptions=assumptions)
        return
    click.echo(diff, nl=False)
    click.echo(f"Would fix {_extent(fixes)}. Left after that: {summary(fixes.left).lower()}", err=True)
    for note in assumptions:
        click.echo(f"Assumed: {note}", err=True)


def _extent(fixes: Fixes) -> str:
    freed = sum(old.count(b"\n") - new.count(b"\n") for old, new, _ in fixes.files.values())
    return f"{count(len(fixes.fixed), 'guard')} in {count(len(fixes.files), 'file')}, freeing {count(freed, 'line')}"
