"""How `guards`, `lint` and `audit` print their findings, and with what code they exit."""

from collections.abc import Sequence

import click

from crosswarp.cli.output import format_option, print_json
from crosswarp.errors import Exit
from crosswarp.findings import Finding, Kind
from crosswarp.reports.findings import as_github, as_sarif, as_text

findings_format_option = format_option("sarif", "github")

_WRITERS = {"text": as_text, "sarif": as_sarif, "github": as_github}


def print_findings(findings: Sequence[Finding], output_format: str, **json_fields: object) -> None:
    """Print findings in the format that `--format` chose. `json_fields` are printed only in JSON output."""
    if output_format == "json":
        print_json(findings=findings, **json_fields)
    else:
        write = _WRITERS[output_format]
        click.echo(write(findings))


def exit_code(findings: Sequence[Finding]) -> Exit:
    """Return OK if there are only notes, UNAVAILABLE if the only problems are unreadable files, and else FAILED."""
    problems = [finding for finding in findings if not finding.is_note]
    if not problems:
        return Exit.OK
    if all(finding.kind == Kind.UNREADABLE for finding in problems):
        return Exit.UNAVAILABLE
    return Exit.FAILED
