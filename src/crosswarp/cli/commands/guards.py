import sys
from pathlib import Path

import click

from crosswarp.cli.findings import exit_code, findings_format_option, print_findings
from crosswarp.cli.options import runtime_option, variant_option
from crosswarp.cli.scanning import ScanRequest, scan_options
from crosswarp.errors import Exit, UsageError
from crosswarp.findings import Finding
from crosswarp.guards.assumptions import assumptions
from crosswarp.guards.scan import scan
from crosswarp.runtimes.model import RuntimeName


@click.command("guards")
@scan_options
@click.option("--fix", is_flag=True, help="Remove the dead guards. Each edit is proved first.")
@click.option("--diff", is_flag=True, help="Print what --fix would change, and change nothing.")
@click.option("--verify", is_flag=True, help="With --fix or --diff: also compare the real preprocessors' output.")
@variant_option
@runtime_option
@click.option("--since", metavar="REV", help="Also show which builds compile different code than at REV, and where.")
@findings_format_option
def command(
    fix: bool,
    diff: bool,
    verify: bool,
    patterns: tuple[str, ...],
    runtime: RuntimeName | None,
    since: str | None,
    output_format: str,
    paths: tuple[Path, ...],
    **options: object,
) -> None:
    """Find dead, kept, untested and wrong version guards. It needs no compiler and no matrix.yaml.

    \b
      crosswarp guards
      crosswarp guards --support 'cuda>=12.0' --diff     what dropping CUDA 11 would free
      crosswarp guards csrc --fix --verify
      crosswarp guards --since origin/main               what a hand edit really changes
    """
    request = ScanRequest(paths, **options)  # type: ignore[arg-type]
    if fix + diff + bool(since) + request.update_baseline > 1:
        raise UsageError("use only one of --fix, --diff, --since and --update-baseline")
    if (verify and not (fix or diff)) or (patterns and not verify):
        raise UsageError("--verify goes with --fix or --diff, and --variant with --verify")
    if diff and output_format not in ("text", "json"):
        raise UsageError("--diff writes text or json")
    project = request.project()
    baseline = request.baseline(project, "guards")
    fields: dict[str, object] = {"assumptions": (notes := assumptions(project))}
    findings: list[Finding]
    if fix or diff:
        from crosswarp.cli import fixing

        fixes = fixing.prepare(project, baseline, (patterns, runtime) if verify else None)
        if diff:
            fixing.print_diff(fixes, notes, as_json=output_format == "json")
            sys.exit(Exit.FAILED if fixes.files else exit_code(fixes.left))
        findings, fields["fixed"] = fixing.write(project, fixes)
    else:
        findings = scan(project, baseline).findings
    if request.update_baseline:
        request.save_baseline(project, "guards", findings)
        return
    if since:
        from crosswarp.cli.since import changed_since

        fields["changed"] = changed_since(project, since, output_format)
    print_findings(findings, output_format, **fields)
    if output_format == "text":
        for note in notes:
            click.echo(f"Assumed: {note}")
    sys.exit(exit_code(findings))
