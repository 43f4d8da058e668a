"""Cuts single statements out of Python source, so that `ast` need not parse whole files.

A statement here is a logical line: it ends at the first line break that is in no bracket and no string.

Given the offset of `torch.version.cuda` in an `elif` whose condition spans three lines, `statement_at` finds those
lines, and `parse` turns them into the tree of `if ...: pass`.

Parsing whole files would be simpler, but files that test a version are often huge test files. On PyTorch 1.13.1, `ast`
takes 0.7 s of CPU time for just the 24 files that compare a version or assign it to a name. That is a third of the
total time of `guards`. This module takes 0.05 s.
"""

import ast
import re
import warnings
from functools import cache
from typing import NamedTuple

_MAX_BRACKET_DEPTH = 3  # the deepest nesting of brackets that the regex of `_simple_lines` can skip


def _string_pattern(quote: str) -> str:
    """Write the pattern for a string literal with this kind of quote, tripled or not."""
    # Between triple quotes: ordinary characters, an escape, or a quote that doesn't start the closing three.
    long_string = rf"{quote * 3}(?>[^{quote}\\]++|\\.|{quote}(?!{quote * 2}))*+{quote * 3}"
    # Between single quotes, on one line: ordinary characters, or an escape.
    short_string = rf"{quote}(?>[^{quote}\\\n]++|\\.)*+{quote}"
    return f"{long_string}|{short_string}"


_STRING = _string_pattern('"') + "|" + _string_pattern("'")
# Text with no quote, comment, backslash, bracket or line break.
_PLAIN = r"""[^"'\#\\()\[\]{}\n]++"""
# Skips to the next character that affects where a statement ends, and captures it as `mark`.
_UP_TO_NEXT_DELIMITER = re.compile(
    rf"""
    (?>
        {_PLAIN}
      | {_STRING}
      | \#[^\n]*+     # a comment
      | \\.           # a backslash that joins two lines
      | ["']          # a quote that is never closed
    )*+
    (?P<mark>.|\Z)    # a bracket, a line break, or the end of the file
    """,
    re.DOTALL | re.VERBOSE,
)
# What to drop so that a line parses by itself: its indent, a decorator's `@`, and the `el` of `elif`.
_UNPARSABLE_START = re.compile(r"\s*(?:@|el(?=if\b))?")


class LogicalLine(NamedTuple):
    """The offsets of a logical line in its file, and its indent in characters."""

    start: int
    end: int
    """The offset of its line break."""
    indent: int


class ParsedStatement(NamedTuple):
    """A statement's tree, and the source that the tree's line and column numbers refer to."""

    tree: ast.Module
    source: str


def statement_at(text: str, start: int, offset: int) -> LogicalLine:
    """Find the statement that holds an offset.

    Scanning goes forward from `start`, which must be the start of that statement or of an earlier one. Scanning
    backward from the offset could not tell whether a line is inside a string or a bracket.
    """
    while True:
        # Skip the one-line statements quickly, then measure the next statement, until it is the one with the offset.
        skipped = _simple_lines().match(text, start, offset)
        assert skipped  # the regex also matches zero lines
        start = skipped.end()
        end = _statement_end(text, start)
        if end >= offset:
            line = text[start:end]
            indent = len(line) - len(line.lstrip(" \t"))
            return LogicalLine(start, end, indent)
        start = end + 1


@cache
def _simple_lines() -> re.Pattern[str]:
    """Build the pattern for a run of lines that are each a whole statement, like `x = f(a[0], "b")  # c`.

    Most lines are like that, and one match skips them far faster than the loop in `_statement_end` would.
    """
    simple_string = r"\"(?!\"\")[^\"\\\n]*+\"|'(?!'')[^'\\\n]*+'"  # on one line, and with no escapes
    code = rf"(?>{_PLAIN}|{simple_string})*+"
    # A regex can't count brackets, so each iteration allows one more level of nesting.
    for _ in range(_MAX_BRACKET_DEPTH):
        bracketed = rf"[(\[{{]{code}[)\]}}]"
        code = rf"(?>{_PLAIN}|{bracketed}|{simple_string})*+"
    return re.compile(rf"(?>{code}(?:#[^\n]*+)?\n)*+")


def _statement_end(text: str, start: int) -> int:
    """Find the offset of the first line break outside brackets and strings, or else the end of the text."""
    depth = 0
    for match in _UP_TO_NEXT_DELIMITER.finditer(text, start):
        mark = match["mark"]
        if not mark or (mark == "\n" and depth <= 0):
            return match.start("mark")
        if mark in "([{":
            depth += 1
        elif mark in ")]}":
            depth -= 1
    return len(text)


def block_end(text: str, statement: LogicalLine) -> int:
    """Find the end of the block that a statement is in: the next line of code that is indented less."""
    if statement.indent == 0:
        return len(text)
    # Match a line with a smaller indent. A comment or a closing bracket doesn't count: it leaves the block open.
    outer_line = re.compile(rf"\n[ \t]{{0,{statement.indent - 1}}}[^\s#)\]}}]")
    match = outer_line.search(text, statement.end)
    return match.start() if match else len(text)


def parse(line: str) -> ParsedStatement | None:
    """Parse one logical line. Return None if it is not Python, or can't stand by itself."""
    line = _UNPARSABLE_START.sub("", line, count=1)
    # The head of a block, such as `if x:`, parses only with a body.
    for source in (line, f"{line}\n pass"):
        try:
            with warnings.catch_warnings(action="ignore"):  # such as for an invalid escape in the project's string
                return ParsedStatement(ast.parse(source), source)
        except (SyntaxError, ValueError, MemoryError):  # the last two: a NUL byte, and nesting that is too deep
            continue
    return None
