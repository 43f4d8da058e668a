"""`crosswarp shell`."""

import shlex
import sys
from pathlib import Path

import click

from crosswarp.cli.options import matrix_option, row_option, runtime_option
from crosswarp.errors import UsageError
from crosswarp.matrix.load import find_matrix
from crosswarp.matrix.selection import select
from crosswarp.pipeline.shell import prepare_shell
from crosswarp.reports.progress import progress
from crosswarp.runtimes.model import RuntimeName
from crosswarp.runtimes.pool import open_runtimes


@click.command("shell")
@click.argument("name", required=False)
@click.argument("arguments", nargs=-1, metavar="[-- COMMAND...]")
@row_option
@runtime_option
@matrix_option
def command(
    name: str | None,
    arguments: tuple[str, ...],
    rows: tuple[str, ...],
    runtime: RuntimeName | None,
    matrix_path: Path | None,
) -> None:
    """Open a prompt inside a variant, in a scratch copy of the project. Changes made there are not kept.

    \b
      crosswarp shell rocm6.4
      crosswarp shell cuda11.8 -- nvcc --version
      crosswarp shell --row '{cuda: 12.1}' -- nvcc --version
    """
    if not name and not rows:
        raise UsageError("name a variant, or give a --row")
    matrix = find_matrix(matrix_path, rows=rows)
    if rows:
        if name is not None:  # a row needs no name, so this is the command's first word
            arguments = (name, *arguments)
        variant, *others = select(matrix)
        if others:
            raise UsageError(f"--row makes {variant.name} and {others[0].name}; a shell takes one variant")
    else:
        assert name
        variant, *others = select(matrix, [name])
        if others:
            raise UsageError(f"`{name}` matches {variant.name} and {others[0].name}; name one variant")
    with open_runtimes() as runtimes:
        # The progress view must close before the shell takes over the terminal.
        with progress() as observer:
            sandbox, job = prepare_shell(matrix, variant, runtimes, runtime, shlex.join(arguments), observer)
        chosen_runtime = runtimes[sandbox.environment.runtime]
        sys.exit(chosen_runtime.interact(sandbox, job))
