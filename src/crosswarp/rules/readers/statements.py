"""Finds single statements in Python source. Parsing whole files would take longer than all the rest of a scan."""

import ast
import re
import warnings
from functools import cache
from typing import NamedTuple

_STRING = "|".join(
    rf"{quote * 3}(?>[^{quote}\\]++|\\.|{quote}(?!{quote * 2}))*+{quote * 3}|{quote}(?>[^{quote}\\\n]++|\\.)*+{quote}"
    for quote in "\"'"
)
_SKIPPED = rf"{_STRING}|#[^\n]*+|\\."
_TOKEN = re.compile(rf"(?>[^\"'#\\()\[\]{{}}\n]++|{_SKIPPED}|[\"'])*+(.|\Z)", re.DOTALL)
# What makes a statement that parses out of the first line of a compound one.
_HEADS = re.compile(r"\s*(?:(@)|(el)(?=if\b))?")


class Statement(NamedTuple):
    start: int
    end: int
    """Its line break."""
    indent: int


@cache
def _whole_lines() -> re.Pattern[str]:
    """Lines that close all the brackets that they open. It leaves the few others to `_line_end`."""
    plain = r"[^\"'#\\()\[\]{}\n]++"
    short = r"\"(?!\"\")[^\"\\\n]*+\"|'(?!'')[^'\\\n]*+'"
    inside = rf"(?>{plain}|{short})*+"
    for _ in range(3):
        inside = rf"(?>{plain}|[(\[{{]{inside}[)\]}}]|{short})*+"
    return re.compile(rf"(?>{inside}(?:#[^\n]*+)?\n)*+")


def _line_end(text: str, position: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, position):
        if not token[1] or (token[1] == "\n" and depth <= 0):
            return token.start(1)
        depth += (token[1] in "([{") - (token[1] in ")]}")
    return len(text)


def statement_at(text: str, start: int, offset: int) -> Statement:
    """The logical line that holds an offset. `start` is that of any logical line up to it."""
    while True:
        skipped = _whole_lines().match(text, start, offset)
        assert skipped
        start = skipped.end()
        if (end := _line_end(text, start)) >= offset:
            line = text[start:end]
            return Statement(start, end, len(line) - len(line.lstrip(" \t")))
        start = end + 1


def block_end(text: str, statement: Statement, indent: int) -> int:
    """The first line after a statement that is indented less than this."""
    outer = re.compile(rf"\n[ \t]{{0,{indent - 1}}}[^\s#)\]}}]").search(text, statement.end) if indent else None
    return outer.start() if outer else len(text)


def parse(source: str) -> tuple[ast.Module, str] | None:
    """A logical line's tree, and the source that the tree's positions are in."""
    head = _HEADS.match(source)
    assert head
    source = source[head.end() :]
    with warnings.catch_warnings(action="ignore"):
        for whole in (source, f"{source}\n pass"):
            try:
                return ast.parse(whole), whole
            except (SyntaxError, ValueError, MemoryError):
                continue
    return None
