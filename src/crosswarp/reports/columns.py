"""Aligns text in columns. Cells are never wrapped or truncated, so that piped output is complete."""

from collections.abc import Sequence

import click


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Turn rows of cells into lines, with each column as wide as its widest cell."""
    widths = []
    for column in zip(*rows, strict=True):
        widths.append(max(_visible_width(cell) for cell in column))

    lines = []
    for row in rows:
        padded_cells = []
        for cell, width in zip(row, widths, strict=True):
            padding = " " * (width - _visible_width(cell))
            padded_cells.append(cell + padding)
        lines.append("  ".join(padded_cells).rstrip())
    return lines


def _visible_width(cell: str) -> int:
    """Count a cell's characters, not counting ANSI colour codes."""
    return len(click.unstyle(cell))
