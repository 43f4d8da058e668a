"""crosswarp explain"""

from io import BufferedReader
from pathlib import Path

import click

from crosswarp.cli.output import format_option, print_json
from crosswarp.errors import Exit, UsageError
from crosswarp.explain.cause import Cause
from crosswarp.explain.reader import explain_stream
from crosswarp.git.calls import GitError, git_paths
from crosswarp.matrix.load import find_root
from crosswarp.words import one_line

_ARCHIVES = (
    b"PK\x03\x04",
    b"\x1f\x8b",
    b"\x28\xb5\x2f\xfd",
    b"\xfd7zXZ",
    b"BZh",
    b"\x04\x22\x4d\x18",
    b"7z\xbc\xaf",
)  # zip, gzip, zstd, xz, bzip2, lz4, 7z


@click.command()
@click.argument("log", type=click.File("rb"))
@format_option()
def command(log: BufferedReader, output_format: str) -> None:
    """Find the cause of a failed build or test in a log.

    LOG may come from any CI, with colours and timestamps; `-` reads standard input. Run inside the project, it traces
    the error to your own file and line. Exits 1 if the log holds an error, and 0 if not.

    \b
    Examples:
      crosswarp explain build.log
      gh run view --log-failed | crosswarp explain - --format json
    """
    if log.peek(8).startswith(_ARCHIVES):
        raise UsageError(f"{log.name} is compressed; unpack it, or pipe it into `crosswarp explain -`")
    root = find_root(Path.cwd())
    try:
        files = git_paths(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    except GitError:
        files = []
    cause = explain_stream(log, files, root)
    if output_format == "json":
        print_json(cause=cause)
    else:
        click.echo(_text(cause) if cause else "No error found in this log.")
    raise SystemExit(Exit.FAILED if cause else Exit.OK)


def _text(cause: Cause) -> str:
    place = "".join(f"{part}:" for part in (cause.file, cause.line) if part)
    label = click.style(f"{cause.kind} error [{cause.rule}]:", fg="red", bold=True)
    excerpt = "".join(f"  | {one_line(line)}\n" for line in cause.excerpt.splitlines())
    details = {"test": cause.test, "hint": cause.hint, "log line": cause.log_line, "fingerprint": cause.fingerprint}
    footer = "\n".join(one_line(f"{name}: {value}") for name, value in details.items() if value)
    return f"{one_line(place)} {label} {one_line(cause.message)}\n\n{excerpt}\n{footer}".lstrip()
