"""A log of any size as the few lines that are worth a look, without colours or timestamps."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import BinaryIO

BLOCK = 1 << 20
CONTEXT = 1 << 18
LONGEST_LINE = 4000

_ESCAPE = re.compile(rb"\x1b(?:\[[0-9;?]*[A-Za-z]|[\]_][^\x07\x1b\n]*(?:\x07|\x1b\\)|\(B)")
_CARRIAGE_RETURN = re.compile(rb"\r\r*\n?")
_PREFIX = re.compile(
    r"""[\ufeff\ufffd]*
    (?:(?:[^\t]*\t[^\t]*\t\ufeff?)?  # job and step, from `gh run view --log`
       \[?(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?\]?(?:\ \d\d[OE]\+?)?(?:\ |$))?
    (?:\#\d+\ \d+\.\d+(?:\ |$))?  # BuildKit
    (?:\#\#\[error\])?""",
    re.VERBOSE,
)


def _clean(raw: bytes) -> str:
    text = raw[:LONGEST_LINE].decode(errors="replace")
    # pip indents what it relays, so indentation means nothing.
    return _PREFIX.sub("", text, count=1).strip()


@dataclass(frozen=True, slots=True)
class LogLine:
    text: str
    number: int
    _window: bytes
    _start: int
    _end: int

    def before(self, count: int) -> list[str]:
        """The lines above, nearest first."""
        above = self._window[max(self._start - CONTEXT, 0) : self._start].rsplit(b"\n", count + 1)
        return [_clean(raw) for raw in reversed(above[-count - 1 : -1])]

    def after(self, count: int) -> list[str]:
        below = self._window[self._end + 1 : self._end + CONTEXT].split(b"\n", count)
        return [_clean(raw) for raw in below[:count]]


def _read_block(stream: BinaryIO) -> bytes:
    while block := stream.read(BLOCK):
        block = _ESCAPE.sub(b"", block + stream.readline(CONTEXT)).replace(b"\0", b"")
        block = block.replace("\N{NO-BREAK SPACE}".encode(), b" ")  # copied from a web page
        if block := _CARRIAGE_RETURN.sub(b"\n", block):
            return block
    return b""


def _line_starts(block: bytes, needles: Collection[bytes]) -> list[int]:
    lowered = block.lower()
    starts = set()
    for needle in needles:
        at = lowered.find(needle)
        while at >= 0:
            starts.add(block.rfind(b"\n", 0, at) + 1)
            end = block.find(b"\n", at)
            at = lowered.find(needle, end) if end >= 0 else -1
    return sorted(starts)


def lines_holding(stream: BinaryIO, needles: Collection[bytes]) -> Iterator[LogLine]:
    """Each line that holds one of the lower-case needles. Searching whole blocks leaves other lines undecoded."""
    above, block, number = b"", _read_block(stream), 1
    while block:
        following = _read_block(stream)
        window = above + block + following[:CONTEXT]
        counted = 0
        for start in _line_starts(block, needles):
            number += block.count(b"\n", counted, start)
            counted = start
            first = start + len(above)
            end = window.find(b"\n", first)
            end = len(window) if end < 0 else end
            yield LogLine(_clean(window[first:end]), number, window, first, end)
        number += block.count(b"\n", counted)
        above, block = block[-CONTEXT:], following
