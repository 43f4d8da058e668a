"""Lines text up. It never wraps or cuts, so that a pipe gets every word."""

from collections.abc import Iterator, Sequence

import click


def columns(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(len(click.unstyle(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell + " " * (width - len(click.unstyle(cell))) for cell, width in zip(row, widths, strict=True))
        yield "  ".join(cells).rstrip()
