"""Applies .gitignore files where git can't be asked, as in an unpacked source archive.

As in git, the last line that matches wins: with `*.h` and then `!api.h`, config.h is ignored and api.h isn't. A line
matches only a path itself, never the files below it. The files in an ignored folder are left out because `walk` doesn't
enter the folder.

The pathspec library doesn't fit here. It tries each line on each path in turn, which takes seconds in a large tree. It
also lets a line such as `!*/` match the files in a folder, which brings ignored files back.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from crosswarp.errors import UsageError
from crosswarp.matrix.globs import ignore_pattern

# Spaces at the end of a line don't count, unless a backslash protects them.
_ESCAPE_OR_TRAILING_SPACES = re.compile(r"(?P<escape>\\.)| +\Z")
# One piece of a glob. `(?<![^/])` means at the start or after a slash, the only places where `**` is special.
_PIECE_OF_GLOB = re.compile(
    r"""
    (?P<any_folders> (?<![^/]) (?:\*\*+/)+ )    # the `**/` of `**/build` or `a/**/b`; several in a row mean the same
    | (?P<anything> (?<![^/]) \*\*+ \Z )        # the `**` of `build/**`
    | (?P<star> \*+ )
    | (?P<question_mark> \? )
    | \[ (?P<negation> [!^]?+ ) (?P<members> \]?+ (?: \\. | [^]\\] )* ) \]    # a set: `[a-z]`, `[!0-9]`, `[]x]`
    | (?P<unclosed_set> \[ )                    # a `[` without a `]`, which in git makes the line match nothing
    | \\? (?P<character> . )                    # a literal character, perhaps escaped: `a`, `\*`
    """,
    re.VERBOSE,
)
_MATCHES_NOTHING = "(?!)"
_REGEX_BY_PIECE = {
    "any_folders": "(?:.+/)?",
    "anything": ".*",
    "star": "[^/]*",
    "question_mark": "[^/]",
    "unclosed_set": _MATCHES_NOTHING,
}
# One member of a set: `a`, `\]` or `a-z`.
_MEMBER = re.compile(r"\\?(?P<first>.)(?:-\\?(?P<last>.))?")


class _Line(NamedTuple):
    """A line of a .gitignore. `number` comes first, so that lines compare and sort by their place in the file."""

    number: int
    ignores: bool
    """False for a line that starts with `!`."""
    matches_whole_path: bool
    """True if it has a slash before its end, as `/build` and `doc/*.html` do. `*.o` matches a name at any depth."""
    regex: str


class _Matcher:
    """Tries many lines at once, as one regex."""

    def __init__(self, lines: list[_Line]) -> None:
        # A regex takes the first alternative that matches, so the file's last line goes first.
        self._lines = sorted(lines, reverse=True)
        # An empty group ends each alternative, and its number tells which one matched.
        alternatives = [rf"{line.regex}\Z()" for line in self._lines]
        self._regex = re.compile("|".join(alternatives) or _MATCHES_NOTHING, re.DOTALL)

    def last_match(self, text: str) -> _Line | None:
        """Find the last line that matches."""
        match = self._regex.match(text)
        if match and match.lastindex:
            return self._lines[match.lastindex - 1]
        return None


class IgnoreFile:
    """One .gitignore. `folder` is where it lies: empty for the project's root, else like `csrc/`."""

    def __init__(self, root: Path, folder: str) -> None:
        self._folder = folder
        lines = _read_lines(root / folder / ".gitignore")
        self._path_matcher = _Matcher([line for line in lines if line.matches_whole_path])
        self._name_matcher = _Matcher([line for line in lines if not line.matches_whole_path])

    def ignores(self, path: str) -> bool | None:
        """Tell whether it ignores a path, or None if no line matches it. A folder's path ends in `/`."""
        name_start = path.rfind("/", 0, -1) + 1  # the -1 skips a folder's own trailing slash
        by_name = self._name_matcher.last_match(path[name_start:])
        by_path = self._path_matcher.last_match(path.removeprefix(self._folder))
        if by_name and by_path:
            return max(by_name, by_path).ignores  # the later line wins
        line = by_name or by_path
        return line.ignores if line else None


def is_ignored(path: str, ignore_files: Sequence[IgnoreFile]) -> bool:
    """Tell whether a path is ignored. The nearest .gitignore comes first, and overrules those above it."""
    for ignore_file in ignore_files:
        answer = ignore_file.ignores(path)
        if answer is not None:
            return answer
    return False


def _read_lines(path: Path) -> list[_Line]:
    # Like git, skip a byte order mark, and accept names that aren't valid UTF-8.
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    lines = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.startswith("#"):
            continue
        try:
            pattern = ignore_pattern(line)
        except ValueError as error:
            raise UsageError(f"{os.path.relpath(path)}:{number}: {error}") from None
        lines.append(_parse_line(number, pattern))
    return lines


def _parse_line(number: int, pattern: str) -> _Line:
    """Translate a line into a regex for a path, in which a folder's path ends in `/`."""
    pattern = _ESCAPE_OR_TRAILING_SPACES.sub(r"\g<escape>", pattern)
    glob = pattern.removeprefix("!").removesuffix("/")
    regex = _PIECE_OF_GLOB.sub(_piece_as_regex, glob.removeprefix("/"))
    regex += "(?<!/)"  # else `build/*` would match the folder `build/` itself
    regex += "/" if pattern.endswith("/") else "/?"  # `build/` matches only a folder, and `build` a file too
    return _Line(number, ignores=not pattern.startswith("!"), matches_whole_path="/" in glob, regex=regex)


def _piece_as_regex(piece: re.Match[str]) -> str:
    if piece.lastgroup in _REGEX_BY_PIECE:
        return _REGEX_BY_PIECE[piece.lastgroup]
    if piece["character"]:
        return re.escape(piece["character"])
    # What remains is a set, which never matches a slash.
    members = _MEMBER.sub(_member_as_regex, piece["members"])
    if piece["negation"]:
        return f"[^/{members}]"
    return f"(?!/)[{members}]"


def _member_as_regex(member: re.Match[str]) -> str:
    first, last = member["first"], member["last"]
    if last and last > first:
        return f"{re.escape(first)}-{re.escape(last)}"
    return re.escape(first)  # a single character, or a backward range such as `z-a`, which `re` would reject
