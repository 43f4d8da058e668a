"""A unified diff of a fix. The splices say which lines changed, so nothing is searched for."""

import io
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from crosswarp.guards.edits import Splice

_CONTEXT = 3
LineSpan = tuple[int, int, int]
"""Bytes that a fix leaves as they are: their offset before it, their offset after it, and their count."""


class _Change(NamedTuple):
    old_start: int
    old_end: int
    new_start: int
    new_end: int


def untouched(size: int, splices: Iterable[Splice]) -> list[LineSpan]:
    """List what `edits.apply` leaves of a file of this size."""
    spans = []
    old = new = 0
    for start, end, text in sorted(splices, key=lambda splice: (splice.start, -splice.end)):
        if start >= old:
            spans.append((old, new, start - old))
            new += start - old + len(text)
            old = end
    return [*spans, (old, new, size - old)]


def unified(path: str, old: bytes, new: bytes, rounds: Sequence[Sequence[LineSpan]]) -> Iterator[bytes]:
    """Yield the lines of a diff that `git apply` takes. `rounds` has what each round of the fix left untouched."""
    before, after = io.BytesIO(old).readlines(), io.BytesIO(new).readlines()
    name = os.fsencode(path)
    if " " in path:
        name += b"\t"
    yield b"--- a/" + name + b"\n"
    yield b"+++ b/" + name + b"\n"
    for hunk in _hunks(_changes(before, after, rounds)):
        first, last = hunk[0], hunk[-1]
        lead = min(_CONTEXT, first.old_start)
        trail = min(_CONTEXT, len(before) - last.old_end)
        old_range = _range(first.old_start - lead, last.old_end + trail)
        new_range = _range(first.new_start - lead, last.new_end + trail)
        yield f"@@ -{old_range} +{new_range} @@\n".encode()
        shown = first.old_start - lead
        for change in hunk:
            yield from _marked(b" ", before[shown : change.old_start])
            yield from _marked(b"-", before[change.old_start : change.old_end])
            yield from _marked(b"+", after[change.new_start : change.new_end])
            shown = change.old_end
        yield from _marked(b" ", before[shown : shown + trail])


def _changes(before: list[bytes], after: list[bytes], rounds: Sequence[Sequence[LineSpan]]) -> Iterator[_Change]:
    offsets = _starts(before)
    for spans in rounds:
        offsets = _moved(offsets, spans)
    new_lines = {offset: line for line, offset in _starts(after).items()}
    pairs = []
    for line, offset in offsets.items():
        if offset in new_lines and before[line] == after[new_lines[offset]]:
            pairs.append((line, new_lines[offset]))
    old_next = new_next = 0
    for old_line, new_line in (*pairs, (len(before), len(after))):
        if (old_line, new_line) != (old_next, new_next):
            yield _Change(old_next, old_line, new_next, new_line)
        old_next, new_next = old_line + 1, new_line + 1


def _starts(lines: list[bytes]) -> dict[int, int]:
    starts = {}
    offset = 0
    for index, line in enumerate(lines):
        starts[index] = offset
        offset += len(line)
    return starts


def _moved(offsets: dict[int, int], spans: Sequence[LineSpan]) -> dict[int, int]:
    """Follow each line's first byte through one round, and drop the lines that lose it."""
    moved = {}
    index = 0
    for line, offset in offsets.items():
        while index + 1 < len(spans) and spans[index + 1][0] <= offset:
            index += 1
        old, new, size = spans[index]
        if offset < old + size:
            moved[line] = offset - old + new
    return moved


def _hunks(changes: Iterable[_Change]) -> list[list[_Change]]:
    hunks: list[list[_Change]] = []
    for change in changes:
        if hunks and change.old_start - hunks[-1][-1].old_end <= 2 * _CONTEXT:
            hunks[-1].append(change)
        else:
            hunks.append([change])
    return hunks


def _range(start: int, end: int) -> str:
    if end == start:
        return f"{start},0"
    return f"{end}" if end == start + 1 else f"{start + 1},{end - start}"


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield mark + line
        if not line.endswith(b"\n"):
            yield b"\n\\ No newline at end of file\n"
