"""Writes Markdown in which other people's text stays text.

Logs and commit messages can hold anything. Pasted into an issue, `@someone` would send a notification, `fixes #12`
could close an issue, and three backticks would end a fence. So all such text goes through `text`, `code`, `fence` or
`plain`, which also mask credentials.
"""

import re
from collections.abc import Iterable, Sequence

from crosswarp.masking import redact
from crosswarp.words import printable, some

BODY_BYTES = 65_536
"""The limit of an issue's or a comment's body. GitHub counts characters, which are never more than bytes."""

# GitHub looks for these after it has rendered the Markdown, so a backslash doesn't stop it.
_START_OF_REFERENCE = re.compile(
    r"""
    @(?=\w)                         # @octocat
    | \#(?=\d) | GH-(?=\d)          # #12, GH-12
    | /(?:issues|pull)(?=/\d)       # the address of an issue
    """,
    re.IGNORECASE | re.VERBOSE,
)
# What makes GitHub turn text into a link: the colon of `https://a.b`, and the `www` of `www.a.b`.
_START_OF_LINK = re.compile(r":(?=//)|\bwww(?=\.)", re.IGNORECASE)
_MARKDOWN_SYNTAX = re.compile(
    r"""
    [\\`*_\[\]<>&~$\#!]             # special anywhere
    | ^[-+=]                        # a bullet, or the line under a heading
    | (?<=\d)[.)](?=\ |$)           # the dot of a numbered list's `1. `
    """,
    re.VERBOSE,
)
# Matches `this`, and captures what is between the backticks.
_CODE_SPAN = re.compile(r"`([^`]+)`")

# Replacements, in which \g<0> is the matched text.
_ADD_ZERO_WIDTH_SPACE = "\\g<0>\u200b"
_ADD_BACKSLASH = r"\\\g<0>"

_BLOCK_SEPARATOR = "\n\n"
_CUT_NOTICE = "*Parts are left out for length. The stored report has them all.*"


def clean(raw: str) -> str:
    """Drop control codes and bytes that aren't UTF-8, and mask credentials."""
    valid = raw.encode(errors="replace").decode()
    return redact(printable(valid))


def break_references(markdown: str) -> str:
    """Put a space of no width into each mention and issue reference, so that GitHub doesn't act on it."""
    return _START_OF_REFERENCE.sub(_ADD_ZERO_WIDTH_SPACE, markdown)


def plain(raw: str, limit: int = 1000) -> str:
    """Write one line for a place where Markdown is not rendered, such as a title."""
    return break_references(_single_line(raw, limit))


def code(raw: str, limit: int = 300) -> str:
    """Write one line as a code span."""
    content = plain(raw, limit)
    if not content:
        content = " "  # Markdown has no empty span
    delimiter = _delimiter(content, shortest=1)
    if "`" in content:
        content = f" {content} "  # or a backtick at either end would join the delimiter
    return f"{delimiter}{content}{delimiter}"


def text(raw: str, limit: int = 1000) -> str:
    """Write one line as prose. Words in single backticks still become code; all other syntax is escaped."""
    line = _single_line(raw, limit).replace("``", "` `")  # two spans that touch would be read as one
    pieces = []
    # Splitting at a pattern with a group gives prose and code by turns.
    for index, piece in enumerate(_CODE_SPAN.split(line)):
        if index % 2 == 0:
            pieces.append(_escape_prose(piece))
        else:
            pieces.append(code(piece, limit))
    return "".join(pieces)


def fence(raw: str, language: str = "text", limit: int | None = None) -> str:
    """Write many lines as a fenced block."""
    content = clean(raw).removesuffix("\n")
    if limit:
        content = _shorten(content, limit)
    delimiter = _delimiter(content, shortest=3)
    return f"{delimiter}{language}\n{content}\n{delimiter}"


def code_list(names: Sequence[str], most: int = 40) -> str:
    """List the first few names, each as a code span, and count the rest."""
    return some([code(name) for name in names], most)


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Write a table. The cells must be Markdown already."""
    rule = ["---"] * len(head)
    lines = []
    for row in (head, rule, *rows):
        cells = [cell.replace("|", "\\|") for cell in row]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def fit(blocks: Iterable[str], limit: int) -> str:
    """Join blocks into at most `limit` bytes. One that doesn't fit is left out whole, so that no fence stays open."""
    room = limit - len(_CUT_NOTICE) - len(_BLOCK_SEPARATOR)
    kept = []
    was_cut = False
    for block in blocks:
        if not block:
            continue
        size = len(block.encode()) + len(_BLOCK_SEPARATOR)
        if size <= room:
            kept.append(block)
            room -= size
        else:
            was_cut = True
    if was_cut:
        kept.append(_CUT_NOTICE)
    return _BLOCK_SEPARATOR.join(kept) + "\n"


def _escape_prose(prose: str) -> str:
    prose = break_references(prose)
    prose = _START_OF_LINK.sub(_ADD_ZERO_WIDTH_SPACE, prose)
    return _MARKDOWN_SYNTAX.sub(_ADD_BACKSLASH, prose)


def _single_line(raw: str, limit: int) -> str:
    words = clean(raw).split()
    return _shorten(" ".join(words), limit)


def _shorten(content: str, limit: int) -> str:
    if len(content) <= limit:
        return content
    return content[: limit - 1] + "…"


def _delimiter(content: str, shortest: int) -> str:
    """Give a run of backticks that is longer than any in the content, which then can't end it."""
    longest_inside = max(map(len, re.findall("`+", content)), default=0)
    return "`" * max(shortest, longest_inside + 1)
