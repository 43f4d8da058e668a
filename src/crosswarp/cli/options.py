"""Options that several commands share."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from crosswarp import settings
from crosswarp.errors import UsageError
from crosswarp.runtimes.model import RuntimeName

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def _parse_runtime(context: click.Context, option: click.Parameter, name: str) -> RuntimeName | None:
    """Turn `auto` into None, which lets each variant choose its runtime."""
    if name == "auto":
        return None
    return RuntimeName(name)


matrix_option = click.option(
    "--matrix",
    "matrix_path",
    type=FILE,
    help="The matrix file; its folder is the project. Default: the nearest matrix.yaml.",
)
variant_option = click.option(
    "-v", "--variant", "patterns", multiple=True, metavar="NAME", help="A variant, or a glob of them. May be repeated."
)
row_option = click.option(
    "--row",
    "rows",
    multiple=True,
    metavar="YAML",
    help="A row that matrix.yaml doesn't list, like '{cuda: 12.1, archs: [sm_75]}'. May be repeated.",
)
tier_option = click.option("--tier", metavar="T", help="Only the variants of this tier, such as pr or nightly.")
runtime_option = click.option(
    "--runtime",
    type=click.Choice(["auto", *map(str, RuntimeName)]),
    default=settings.runtime,
    callback=_parse_runtime,
    help="Where the toolchain comes from. auto takes a container if an engine answers, else a prefix.",
)


def repeat_flags(
    runtime: RuntimeName | None, matrix_path: Path | None, prebuilt: Path | None = None, rows: Sequence[str] = ()
) -> tuple[str, ...]:
    """Turn these options back into flags, for the command that is printed to reproduce a failed step."""
    flags = []
    for row in rows:
        flags += ["--row", row]
    if prebuilt:
        flags += ["--from", str(prebuilt)]
    if runtime:
        flags += ["--runtime", str(runtime)]
    if matrix_path:
        flags += ["--matrix", str(matrix_path)]
    return tuple(flags)


def check_sweep_options(sweep: bool, *, only_with: Mapping[str, object], never_with: Mapping[str, object]) -> None:
    """Refuse the options that need `--sweep`, or that don't go with it. Each mapping has values by option."""
    for option, value in never_with.items():
        if sweep and value:
            raise UsageError(f"--sweep builds the pairs that no variant builds, so it takes no {option}")
    for option, value in only_with.items():
        if not sweep and value:
            raise UsageError(f"{option} is for a sweep; add --sweep")
