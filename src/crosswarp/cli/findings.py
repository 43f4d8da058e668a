"""How `guards`, `lint` and `audit` print their findings, and end."""

from collections.abc import Sequence

import click

from crosswarp.cli.output import format_option, print_json
from crosswarp.errors import Exit
from crosswarp.findings import Finding, Kind
from crosswarp.reports import findings as views

findings_format_option = format_option("sarif", "github")


def print_findings(findings: Sequence[Finding], output_format: str, **json_fields: object) -> None:
    if output_format == "json":
        print_json(findings=findings, **json_fields)
    else:
        view = {"text": views.as_text, "sarif": views.as_sarif, "github": views.as_github}[output_format]
        click.echo(view(findings))


def exit_code(findings: Sequence[Finding]) -> Exit:
    """A file that could not be read is no failure of the code, and no pass either."""
    kinds = {finding.kind for finding in findings if not finding.is_note}
    if kinds - {Kind.UNREADABLE}:
        return Exit.FAILED
    return Exit.UNAVAILABLE if kinds else Exit.OK
