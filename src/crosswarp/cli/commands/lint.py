"""The command `crosswarp lint`."""

import sys
from pathlib import Path

import click

from crosswarp.cli.findings import exit_code, findings_format_option, print_findings
from crosswarp.cli.scanning import print_baseline_saved, scan_options
from crosswarp.guards.request import ScanRequest
from crosswarp.rules.lint import lint
from crosswarp.words import one_line


@click.command("lint")
@scan_options
@click.option(
    "--torch",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder of the torch package whose hipify ROCm builds use. Default: the project's, or else ours.",
)
@click.option("--all-files", is_flag=True, help="Also report on the files that ROCm seems not to build.")
@findings_format_option
def command(
    torch: Path | None, all_files: bool, output_format: str, paths: tuple[Path, ...], **options: object
) -> None:
    """Find portability hazards: 32-lane code, names that hipify leaves behind, removed macros, uneven fast math.

    \b
      crosswarp lint
      crosswarp lint csrc --support 'rocm>=6.2' --support archs=gfx942 --hipify torch
      crosswarp lint --update-baseline                   accept today's findings
    """
    request = ScanRequest(paths, **options)  # type: ignore[arg-type]
    project = request.project()
    baseline = request.baseline(project, "lint")
    findings, assumptions = lint(project, baseline, torch, all_files=all_files)
    if request.update_baseline:
        # A finding with no line is about this run, such as a missing torch, and not about the code.
        accepted = [finding for finding in findings if finding.line]
        request.save_baseline(project, "lint", accepted)
        print_baseline_saved(accepted)
        return
    print_findings(findings, output_format, assumptions=assumptions)
    if output_format == "text":
        for assumption in assumptions:
            click.echo(f"Assumed: {one_line(assumption)}")
    sys.exit(exit_code(findings))
