"""Splits a file into lines of code, and pairs the lines that two versions of it share.

This is a diff that sees only what the compiler sees: `f(a,  b); // note` and `f(a, b);` are the same line. The `#if`
lines are left out, because changes.py compares their effect instead: which builds compile each line.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from crosswarp.preprocessor import CONDITIONAL, Branch, Scope, lexer

# difflib's time grows with the product of the two lengths. Above this product, it is skipped, and all lines between
# the common prefix and the common suffix count as changed.
_MAX_COMPARISONS = 25_000_000
_SPACES = re.compile(r"[ \t\r\f\v]+")
_INDENTATION = re.compile(r"[ \t]*")


class CodeLine(NamedTuple):
    """A logical line (backslash continuations included), without its comments and with whitespace collapsed."""

    text: str
    start: int
    """Its offset in the file."""
    branch: Branch | None
    """The innermost branch that holds it."""


class LinePair(NamedTuple):
    """A line's index in the old and the new version. One is None if only the other version has the line."""

    old: int | None
    new: int | None


def code_lines(scope: Scope, *, keep_indentation: bool) -> list[CodeLine]:
    """List a file's lines of code. Blank lines and conditional directives (`#if` to `#endif`) are left out."""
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
    """Find the offsets of the conditional directives.

    An include guard's `#ifndef` and `#endif` are left out, so that they count as code. The preprocessor takes an
    include guard as always true, so an edit to those lines would otherwise go unnoticed.
    """
    starts = {directive.start for directive in scope.source.directives if directive.keyword in CONDITIONAL}
    guard = scope.source.include_guard
    if guard and scope.is_include_guard(guard):
        starts -= {guard.directive.start, guard.closer.start}
    return starts


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each logical line's offset and code. A comment counts as a space, and a literal stays as it is."""
    line_start = lexer.text_start(text)
    position = line_start
    parts = []
    end_of_file = ("break", len(text), len(text))  # a sentinel line break, so that the last line is yielded
    for kind, start, end in (*lexer.pieces(text, position, len(text)), end_of_file):
        parts.append(_SPACES.sub(" ", text[position:start]))
        position = end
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
    """List every line of both versions, in order, with equal lines paired.

    For `[a, b]` and `[a, c]`, the pairs are (0, 0), (1, None) and (None, 1).
    """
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
    # Strip the common prefix and suffix first, because most edits are small and difflib is slow.
    shortest = min(len(old), len(new))
    prefix_length = 0
    while prefix_length < shortest and old[prefix_length] == new[prefix_length]:
        prefix_length += 1
    suffix_length = 0
    while prefix_length + suffix_length < shortest and old[-1 - suffix_length] == new[-1 - suffix_length]:
        suffix_length += 1
    old_middle = old[prefix_length : len(old) - suffix_length]
    new_middle = new[prefix_length : len(new) - suffix_length]

    yield 0, 0, prefix_length
    if 0 < len(old_middle) * len(new_middle) <= _MAX_COMPARISONS:
        from difflib import SequenceMatcher

        for block in SequenceMatcher(None, old_middle, new_middle).get_matching_blocks():
            yield prefix_length + block.a, prefix_length + block.b, block.size
    # The last run is yielded even if it is empty, so that the caller reaches the end of both versions.
    yield len(old) - suffix_length, len(new) - suffix_length, suffix_length
