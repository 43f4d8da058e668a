"""Options that several commands share."""

from pathlib import Path

import click

from crosswarp.runtimes.model import RuntimeName

matrix_option = click.option(
    "--matrix",
    "matrix_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The matrix file; its folder is the project. Default: the nearest matrix.yaml.",
)
variant_option = click.option(
    "-v", "--variant", "patterns", multiple=True, metavar="NAME", help="A variant, or a glob of them. May be repeated."
)
tier_option = click.option("--tier", metavar="T", help="Only the variants of this tier, such as pr or nightly.")
runtime_option = click.option(
    "--runtime",
    type=click.Choice(["auto", *map(str, RuntimeName)]),
    default="auto",
    envvar="CROSSWARP_RUNTIME",
    callback=lambda context, option, name: None if name == "auto" else RuntimeName(name),
    help="Where the toolchain comes from. auto takes a container if an engine answers, else a prefix.",
)


def repeat_flags(
    runtime: RuntimeName | None, matrix_path: Path | None, prebuilt: Path | None = None
) -> tuple[str, ...]:
    """These options as they were given, for the command that repeats a step."""
    flags = {"--from": prebuilt, "--runtime": runtime, "--matrix": matrix_path}
    return tuple(word for flag, value in flags.items() if value for word in (flag, str(value)))
