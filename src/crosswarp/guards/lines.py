"""Splits a file into lines of code, and pairs the lines that two versions of it share."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from crosswarp.preprocessor import CONDITIONAL, Branch, Scope, lexer

# difflib's time grows with the product of the two lengths. Past this, the lines in between count as all changed.
_MOST_COMPARISONS = 25_000_000
_SPACES = re.compile(r"[ \t\r\f\v]+")
_INDENTATION = re.compile(r"[ \t]*")


class CodeLine(NamedTuple):
    """A logical line, without its comments and with single spaces."""

    text: str
    start: int
    branch: Branch | None
    """The innermost branch that holds it."""


class LinePair(NamedTuple):
    """A line's index in the old and the new version. One is None if only the other version has the line."""

    old: int | None
    new: int | None


def code_lines(scope: Scope, *, keep_indentation: bool) -> list[CodeLine]:
    """List a file's lines of code. Blank lines are left out, and so are `#if` and its kin."""
    source = scope.source
    conditionals = _conditional_starts(scope)
    lines = []
    for start, code in _logical_lines(source.text):
        if not code or start in conditionals:
            continue
        indentation = _INDENTATION.match(source.text, start)
        text = indentation[0] + code if keep_indentation and indentation else code
        lines.append(CodeLine(text, start, source.branch_at(start)))
    return lines


def _conditional_starts(scope: Scope) -> set[int]:
    """Find the offsets of `#if` and its kin. An include guard is taken as always true, so its lines count as code."""
    starts = {directive.start for directive in scope.source.directives if directive.keyword in CONDITIONAL}
    guard = scope.source.include_guard
    if guard and scope.is_include_guard(guard):
        starts -= {guard.directive.start, guard.closer.start}
    return starts


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each logical line's offset and code. A comment counts as a space, and a literal stays as it is."""
    line_start = lexer.text_start(text)
    done = line_start
    parts = []
    end_of_file = ("break", len(text), len(text))
    for kind, start, end in (*lexer.pieces(text, done, len(text)), end_of_file):
        parts.append(_SPACES.sub(" ", text[done:start]))
        done = end
        if kind == "comment":
            parts.append(" ")
        elif kind == "literal":
            parts.append(text[start:end])
        elif kind == "break":
            yield line_start, "".join(parts).strip(" ")
            line_start = end
            parts = []


def pair_code(old: Sequence[CodeLine], new: Sequence[CodeLine]) -> list[LinePair]:
    """Pair the lines of code that have the same text."""
    return pair_lines([line.text for line in old], [line.text for line in new])


def pair_lines(old: Sequence[str], new: Sequence[str]) -> list[LinePair]:
    """List every line of both versions, in order, with equal lines paired."""
    pairs = []
    old_next = 0
    new_next = 0
    for old_start, new_start, size in _equal_runs(old, new):
        pairs += [LinePair(index, None) for index in range(old_next, old_start)]
        pairs += [LinePair(None, index) for index in range(new_next, new_start)]
        pairs += [LinePair(old_start + step, new_start + step) for step in range(size)]
        old_next = old_start + size
        new_next = new_start + size
    return pairs


def _equal_runs(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    """Yield the runs of equal lines: where each starts in the old version and in the new, and its length."""
    # Most edits leave the top and the bottom of a file alone, and those need no search.
    shortest = min(len(old), len(new))
    head = 0
    while head < shortest and old[head] == new[head]:
        head += 1
    tail = 0
    while head + tail < shortest and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    old_middle = old[head : len(old) - tail]
    new_middle = new[head : len(new) - tail]

    yield 0, 0, head
    if 0 < len(old_middle) * len(new_middle) <= _MOST_COMPARISONS:
        from difflib import SequenceMatcher

        for block in SequenceMatcher(None, old_middle, new_middle).get_matching_blocks():
            yield head + block.a, head + block.b, block.size
    yield len(old) - tail, len(new) - tail, tail
