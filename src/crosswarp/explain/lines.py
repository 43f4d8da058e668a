"""Finds the few lines of a log that may report an error, and strips them of colours and timestamps.

A log can have gigabytes, so it is read in blocks. Each block is searched as bytes for "needles", short texts such as
`error`. Only the lines that hold a needle are decoded. The lines around them are decoded on demand.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import BinaryIO

BLOCK = 2**20
"""How many bytes are read at a time."""
_CONTEXT = 2**18
"""How many bytes before and after a line stay available to `LogLine.before` and `LogLine.after`."""
_LONGEST_LINE = 4000  # in bytes; longer lines are truncated, to keep the regexes fast

# The magic numbers of compressed formats.
_ARCHIVE_SIGNATURES = {
    "zip": b"PK\x03\x04",
    "gzip": b"\x1f\x8b",
    "zstd": b"\x28\xb5\x2f\xfd",
    "xz": b"\xfd7zXZ",
    "bzip2": b"BZh",
    "lz4": b"\x04\x22\x4d\x18",
    "7z": b"7z\xbc\xaf",
}
_ESCAPE_SEQUENCE = re.compile(
    rb"""\x1b (?: \[ [0-9;?]* [A-Za-z]                  # a colour, or a move of the cursor
                | [\]_] [^\x07\x1b\n]* (?:\x07|\x1b\\)  # a link, or Buildkite's timestamp
                | \(B )                                 # a reset of the character set""",
    re.VERBOSE,
)
# A Windows line ending, or the carriage return with which a progress bar redraws its line.
_CARRIAGE_RETURN = re.compile(rb"\r\r*\n?")
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()
# What CI systems put before each line, such as `2025-01-31T12:00:00.123Z `. Every part is optional.
_PREFIX = re.compile(
    r"""[\ufeff\ufffd]*                            # a byte order mark, or bytes that are not UTF-8
    (?: (?:[^\t]*\t[^\t]*\t\ufeff?)?               # the job and the step, from `gh run view --log`
        \[? (?:\d{4}-\d\d-\d\d[T ])?               # a date,
        \d\d:\d\d:\d\d (?:[.,]\d+)?                # a time,
        (?:Z|[+-]\d\d:?\d\d)? \]?                  # and its zone
        (?:\ \d\d[OE]\+?)?                         # GitLab's name for the stream: ` 01O`
        (?:\ |$) )?
    (?: \#\d+\ \d+\.\d+ (?:\ |$) )?                # BuildKit's step and seconds: `#14 103.2`
    (?: \#\#\[error\] )?                           # GitHub's mark on an error""",
    re.VERBOSE,
)


def is_compressed(first_bytes: bytes) -> bool:
    """Tell from a file's first bytes whether it is compressed. A compressed log can't be searched."""
    return first_bytes.startswith(tuple(_ARCHIVE_SIGNATURES.values()))


@dataclass(frozen=True, slots=True)
class LogLine:
    """One line of a log, which can also give the lines around it."""

    text: str
    number: int
    _window: bytes
    """A part of the log around the line. The line itself is `_window[_start:_end]`."""
    _start: int
    _end: int

    def before(self, count: int) -> list[str]:
        """Give up to `count` of the lines above, the nearest first."""
        above = self._window[max(self._start - _CONTEXT, 0) : self._start]
        # `above` ends in a newline, so the last piece is empty and is dropped.
        pieces = above.rsplit(b"\n", count + 1)[:-1]
        return [_clean(raw) for raw in reversed(pieces[-count:])]

    def after(self, count: int) -> list[str]:
        """Give up to `count` of the lines below."""
        below = self._window[self._end + 1 : self._end + _CONTEXT]
        pieces = below.split(b"\n", count)
        return [_clean(raw) for raw in pieces[:count]]


def lines_holding(stream: BinaryIO, needles: Collection[bytes]) -> Iterator[LogLine]:
    """Yield each line that holds one of the needles, in any case. The needles must be in lower case."""
    above = b""
    block = _read_block(stream)
    line_number = 1  # kept up to date by counting the block's newlines, so far up to the offset `counted_up_to`
    while block:
        next_block = _read_block(stream)
        # A line near the block's edge needs its neighbours too, so add some of the previous and the next block.
        window = above + block + next_block[:_CONTEXT]
        counted_up_to = 0
        for start_in_block in _starts_of_lines_holding(block, needles):
            line_number += block.count(b"\n", counted_up_to, start_in_block)
            counted_up_to = start_in_block
            start = len(above) + start_in_block
            end = window.find(b"\n", start)
            if end < 0:  # the last line has no newline
                end = len(window)
            yield LogLine(_clean(window[start:end]), line_number, window, start, end)
        line_number += block.count(b"\n", counted_up_to)
        above = block[-_CONTEXT:]
        block = next_block


def _read_block(stream: BinaryIO) -> bytes:
    """Read the next block up to the end of a line, without control codes. It is empty only at the end of the log."""
    while True:
        raw = stream.read(BLOCK)
        if not raw:
            return b""
        raw += stream.readline(_CONTEXT)
        block = _ESCAPE_SEQUENCE.sub(b"", raw)
        block = block.replace(b"\0", b"")  # this also makes ASCII text in a UTF-16 log searchable
        block = block.replace(_NO_BREAK_SPACE, b" ")  # a log that was copied from a web page has these
        block = _CARRIAGE_RETURN.sub(b"\n", block)
        # A block of only control codes is now empty. Read on, because an empty result means the end of the log.
        if block:
            return block


def _starts_of_lines_holding(block: bytes, needles: Collection[bytes]) -> list[int]:
    """Give the offset in the block at which each line with a needle starts, in order."""
    lowered = block.lower()
    starts = set()
    for needle in needles:
        found_at = lowered.find(needle)
        while found_at >= 0:
            starts.add(block.rfind(b"\n", 0, found_at) + 1)
            line_end = block.find(b"\n", found_at)
            if line_end < 0:
                break
            found_at = lowered.find(needle, line_end)
    return sorted(starts)


def _clean(raw: bytes) -> str:
    """Decode a line, and strip its CI prefix and its indentation."""
    text = raw[:_LONGEST_LINE].decode(errors="replace")
    # pip indents the output that it passes on, so indentation means nothing.
    return _PREFIX.sub("", text, count=1).strip()
