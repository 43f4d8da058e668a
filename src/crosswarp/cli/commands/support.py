"""The command `crosswarp support`."""

import sys
from pathlib import Path

import click

from crosswarp.cli.output import format_option, print_json
from crosswarp.cli.scanning import project_options
from crosswarp.errors import Exit
from crosswarp.guards.request import ScanRequest


@click.command("support")
@project_options
@format_option()
def command(output_format: str, paths: tuple[Path, ...], **options: object) -> None:
    """Print the releases and archs that the sources really allow, and the line that sets each bound.

    Nothing is built. `crosswarp lint` fails if matrix.yaml's `support` promises more than this.

    \b
      crosswarp support
      crosswarp support csrc --format json
    """
    # Imported here, because they load all rules, which would slow down `crosswarp --help`.
    from crosswarp.reports.support import support_fields, support_text
    from crosswarp.rules.support import allowed_support

    project = ScanRequest(paths, **options).project()  # type: ignore[arg-type]
    allowed = allowed_support(project)
    if output_format == "json":
        print_json(**support_fields(allowed))
    else:
        click.echo(support_text(allowed, project.matrix.support))
    if allowed.unreadable:
        sys.exit(Exit.UNAVAILABLE)
