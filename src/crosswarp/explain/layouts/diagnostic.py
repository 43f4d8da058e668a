"""Defines the value that every layout is read into, and the helpers that the readers share."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from crosswarp.explain.cause import CauseKind
from crosswarp.explain.lines import LogLine
from crosswarp.explain.paths import SourceLocation

EXCERPT_LINES = 12
"""The most lines of a log that are shown with an error."""


@dataclass(frozen=True)
class Diagnostic:
    """One error, as its tool told it."""

    message: str
    places: list[SourceLocation]
    """First where it happened, then what led there: the template's user, the includer, the caller."""
    excerpt: list[str]
    test: str | None = None
    kind: CauseKind | None = None
    """If it is set, this replaces the kind of the rule that found the error."""
    relayed: list[str] = field(default_factory=list)
    """Another tool's output within this error, which may hold the real one."""


def read_single_line(line: LogLine, match: re.Match[str]) -> Diagnostic:
    """Read an error from the groups of the rule's pattern alone."""
    groups = match.groupdict()
    places = []
    file = groups.get("file") or groups.get("owner")  # `owner` is the file in "CMake Error in CMakeLists.txt"
    if file:
        number = int(groups.get("line") or 0)
        places.append(SourceLocation(file, number or None))  # tools print line 0 where they don't know
    message = groups.get("message") or line.text
    return Diagnostic(message.strip(), places, [line.text], groups.get("test"))


def find_places(pattern: re.Pattern[str], lines: Iterable[str]) -> list[SourceLocation]:
    """Collect the places that a pattern finds in some lines. It has a group `file`, and may have a group `line`."""
    places = []
    for text in lines:
        match = pattern.search(text)
        if match:
            number = match.groupdict().get("line")
            places.append(SourceLocation(match["file"], int(number) if number else None))
    return places


def index_of(pattern: re.Pattern[str], lines: Sequence[str], start: int = 0) -> int | None:
    """Find the first line, from `start` on, in which a pattern is found."""
    for index in range(start, len(lines)):
        if pattern.search(lines[index]):
            return index
    return None


def lines_before(pattern: re.Pattern[str], lines: list[str]) -> list[str]:
    """Cut off the lines at the first one in which a pattern is found."""
    end = index_of(pattern, lines)
    if end is None:
        return lines
    return lines[:end]
