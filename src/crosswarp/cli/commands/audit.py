"""crosswarp audit"""

import subprocess
from functools import partial
from pathlib import Path

import click
import msgspec

from crosswarp.audit.coverage import Expectation, describe
from crosswarp.audit.libraries import Library, read_libraries
from crosswarp.audit.rules import failures, judge, saw_no_device_code
from crosswarp.backends import Arch
from crosswarp.backends.archs import split_archs
from crosswarp.cli.findings import findings_format_option, print_findings
from crosswarp.cli.options import matrix_option
from crosswarp.errors import Exit, UsageError
from crosswarp.words import one_line


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--archs", metavar="A,B", help="The archs that it must run on, such as sm_80,sm_90+PTX or gfx942.")
@click.option("-v", "--variant", metavar="NAME", help="Take the archs and `libraries:` from this variant.")
@click.option("--python", metavar="PATH", help="Look for symbols and torch in this interpreter's environment.")
@click.option("--provided", multiple=True, metavar="GLOB", help="Symbols that its host program provides. May repeat.")
@matrix_option
@findings_format_option
def command(
    files: tuple[Path, ...],
    archs: str | None,
    variant: str | None,
    python: str | None,
    provided: tuple[str, ...],
    matrix_path: Path | None,
    output_format: str,
) -> None:
    """Check a wheel or library's device code, symbols and ABI, with no GPU.

    FILES are the wheels, shared libraries, objects and executables of one build. Exits 1 on a `wrong` finding,
    and 3 if the only files that could hold the device code can't be read.

    \b
    Examples:
      crosswarp audit dist/*.whl --archs sm_80,sm_90+PTX
      crosswarp audit dist/*.whl -v rocm6.4 --python .venv/bin/python
    """
    expect = _of_variant(variant, matrix_path) if variant else Expectation()
    expect = msgspec.structs.replace(expect, archs=expect.archs if archs is None else _parse(archs), provided=provided)
    libraries = [library for file in files for library in read_libraries(file)]
    findings = judge(files, libraries, expect, partial(_run, python) if python else None)
    if output_format == "text":
        click.echo(_inventory(libraries))
    listed = [{"path": library.path, "images": sorted(library.images)} for library in libraries]
    print_findings(findings, output_format, libraries=listed)
    if failures(findings):
        raise SystemExit(Exit.FAILED)
    raise SystemExit(Exit.UNAVAILABLE if saw_no_device_code(findings) else Exit.OK)


def _parse(text: str) -> tuple[Arch, ...]:
    try:
        return tuple(dict.fromkeys(map(Arch.parse, split_archs(text) or [text])))
    except ValueError as error:
        raise UsageError(f"--archs: {error}") from None


def _of_variant(name: str, matrix_path: Path | None) -> Expectation:
    from crosswarp.matrix.load import find_matrix
    from crosswarp.matrix.selection import select

    first, *others = select(find_matrix(matrix_path), [name])
    if others:
        raise UsageError(f"`{name}` matches {1 + len(others)} variants; a build is of one")
    return Expectation.of(first)


def _run(python: str, script: str) -> str:
    done = subprocess.run([python, "-"], input=script.encode(), capture_output=True, check=False)
    return (done.stdout + done.stderr).decode(errors="replace")


def _inventory(libraries: list[Library]) -> str:
    holders = [f"{one_line(library.path)}: {describe(library.images)}\n" for library in libraries if library.code]
    return f"{''.join(holders)}Binaries with device code: {len(holders)} of {len(libraries)}.\n"
