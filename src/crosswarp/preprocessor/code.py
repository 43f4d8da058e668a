"""Read the C++ between a file's directives, as far as that works without a compiler: brackets, calls and functions."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

from crosswarp.preprocessor import lexer
from crosswarp.preprocessor.blocks import Block, Blocks
from crosswarp.preprocessor.source import Source

_LONGEST_BRACKETS = 4000
"""We look this many characters ahead for a closing bracket."""
_QUOTE_MARGIN = 240
"""Of a long line, we quote this many characters on each side."""

_MAY_OPEN_COMMENT_OR_LITERAL = re.compile("[/\"']")
_BRACKET = r"(?P<opening>[(\[{])|(?P<closing>[)\]}])"


class Code:
    """A file's text without its comments and literals, so that a search finds only real code."""

    def __init__(self, source: Source) -> None:
        self.source = source
        text = _blank_out(source.text, _comments_and_literals(source.text))
        self.text = re.sub(lexer.SPLICE, lambda splice: " " * len(splice[0]), text)
        """The text with spaces for comments, literals and line splices, so that offsets stay as they are."""

    def closing(self, opening: int) -> int | None:
        """Find the bracket that closes the one at `opening`. The result is None if there is none nearby."""
        depth = 0
        for bracket in re.compile(_BRACKET).finditer(self.text, opening, opening + _LONGEST_BRACKETS):
            if bracket["opening"]:
                depth += 1
            else:
                depth -= 1
            if depth == 0:
                return bracket.start()
        return None

    def split(self, start: int, end: int, separator: str) -> list[tuple[int, int]]:
        """Split a stretch at each match of the regex `separator` outside brackets. Give each part's start and end."""
        parts = []
        part_start = start
        depth = 0
        for match in re.compile(f"{_BRACKET}|{separator}").finditer(self.text, start, end):
            if match["closing"]:
                depth -= 1
                continue
            if match["opening"]:
                depth += 1
            if depth == 0:
                parts.append((part_start, match.start()))
                part_start = match.end()
        parts.append((part_start, end))
        return parts

    def arguments(self, opening: int, separator: str = ",") -> list[str]:
        """List the arguments of the call whose bracket is at `opening`. There are none if it is never closed."""
        closing = self.closing(opening)
        if not closing:
            return []
        parts = self.split(opening + 1, closing, separator)
        return [self.text[start:end].strip() for start, end in parts]

    def directive_at(self, offset: int) -> lexer.Directive | None:
        """Find the directive that holds an offset, if any does."""
        directives = self.source.directives
        started = bisect_right(directives, offset, key=lambda directive: directive.start)
        if started and offset < directives[started - 1].end:
            return directives[started - 1]
        return None

    def quote(self, start: int, end: int) -> str:
        """Give the lines that hold a stretch, to show to people. Long lines are cut."""
        text = self.source.text
        before = text[max(start - _QUOTE_MARGIN, 0) : start].rpartition("\n")[2]
        after = text[end : end + _QUOTE_MARGIN].partition("\n")[0]
        return lexer.readable(before + text[start:end] + after).replace("\r", "").strip()

    def block_at(self, offset: int) -> Block:
        """Find the innermost braces around an offset."""
        return self._blocks.at(offset)

    def function_at(self, offset: int) -> tuple[int, int]:
        """Give the start and end of the directive or function body around an offset. Outside both, they are equal."""
        directive = self.directive_at(offset)
        if directive:
            return directive.start, directive.end
        opening = self.block_at(offset).function
        if opening is None:
            return offset, offset
        return opening, self._blocks.function_ends[opening]

    @cached_property
    def _blocks(self) -> Blocks:
        # A brace within a `#define` opens nothing where it stands.
        directives = self.source.directives
        stretches = [(directive.start, directive.end) for directive in directives]
        return Blocks(_blank_out(self.text, stretches), directives)


@lru_cache(maxsize=4)
def code_of(source: Source) -> Code:
    """Give a file's code. The last few are kept, because many rules in a row ask for the same file."""
    return Code(source)


def _blank_out(text: str, stretches: Iterable[tuple[int, int]]) -> str:
    """Replace stretches of the text, each given in order by its start and end, with as many spaces."""
    parts = []
    position = 0
    for start, end in stretches:
        parts.append(text[position:start])
        parts.append(" " * (end - start))
        position = end
    parts.append(text[position:])
    return "".join(parts)


def _comments_and_literals(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each comment and literal."""
    position = 0
    while True:
        # Jumping ahead is far faster than letting the lexer stop at every line break.
        candidate = _MAY_OPEN_COMMENT_OR_LITERAL.search(text, position)
        if not candidate:
            return
        piece = next(lexer.pieces(text, candidate.start(), len(text)), None)
        if piece is None:
            return
        kind, start, end = piece
        if kind != "break":
            yield start, end
        position = end
