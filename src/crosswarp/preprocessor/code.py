"""The C++ between a file's directives, as far as it can be read without a compiler: brackets, calls and functions."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import NamedTuple

from crosswarp.preprocessor import lexer
from crosswarp.preprocessor.source import OPENING, Source

_LONGEST = 4000
"""Of a condition, a call or a function's head. Longer ones are not looked into."""
_DEEPEST_TEMPLATE = 8
_QUOTED = 240
_OPENS = re.compile("[/\"']")
_CONTAINER = re.compile(
    r'\s*(?:(?:inline\s+)?namespace\b[^(]*|extern[\s"]*|(?:struct|class|union)\b.*[^)\s]\s*|struct\s*)', re.DOTALL
)
_ON_DEVICE = re.compile(r"__device__|__global__|DEVICE|GPU_LAMBDA")
# What may hide a `__device__`, or be called from the device without one.
_UNCLEAR = re.compile(r"\b(?:[A-Z_][A-Z0-9_]{2,}|_(?!_host__)\w+|constexpr)\b")
_FUNCTION = re.compile(r"([^(=]*\w[\s*&>]+[\w:]+\s*)\(.*\)[\w\s]*", re.DOTALL)


class ExecutionSpace(Enum):
    HOST = auto()
    DEVICE = auto()
    """Also both, as in a `__host__ __device__` function."""
    OUTSIDE = auto()
    """In no function."""
    UNKNOWN = auto()


class Block(NamedTuple):
    """Braces, and what they are within."""

    start: int
    side: ExecutionSpace
    function: int | None
    """Where the outermost function around it opens."""


def _blank(text: str, spans: Iterator[tuple[int, int]]) -> str:
    parts, done = [], 0
    for start, end in spans:
        parts += [text[done:start], " " * (end - start)]
        done = end
    return "".join([*parts, text[done:]])


def _hidden(text: str) -> Iterator[tuple[int, int]]:
    """Comments and literals."""
    position = 0
    while start := _OPENS.search(text, position):
        kind, first, position = next(lexer.pieces(text, start.start(), len(text)), ("break", 0, len(text)))
        if kind != "break":
            yield first, position


class Code:
    def __init__(self, source: Source) -> None:
        self.source = source
        text = _blank(source.text, _hidden(source.text))
        self.text = re.sub(lexer.SPLICE, lambda splice: " " * len(splice[0]), text)
        """With spaces for comments, literals and line splices, so that offsets stay as they are."""

    def closing(self, opening: int) -> int | None:
        """The offset of the bracket that closes this one."""
        depth = 0
        for bracket in re.compile(r"([(\[{])|[)\]}]").finditer(self.text, opening, opening + _LONGEST):
            if not (depth := depth + (1 if bracket[1] else -1)):
                return bracket.start()
        return None

    def split(self, start: int, end: int, separator: str) -> list[tuple[int, int]]:
        """The stretches between the separators that are in no bracket."""
        found, depth = [], 0
        for match in re.compile(rf"([(\[{{])|([)\]}}])|{separator}").finditer(self.text, start, end):
            depth += bool(match[1]) - bool(match[2])
            if not (depth or match[2]):
                found.append((start, match.start()))
                start = match.end()
        return [*found, (start, end)]

    def arguments(self, opening: int, separator: str = ",") -> list[str]:
        closing = self.closing(opening)
        return [self.text[a:b].strip() for a, b in self.split(opening + 1, closing, separator)] if closing else []

    def directive_at(self, offset: int) -> lexer.Directive | None:
        directives = self.source.directives
        index = bisect_right(directives, offset, key=lambda directive: directive.start)
        return directives[index - 1] if index and offset < directives[index - 1].end else None

    def quote(self, start: int, end: int) -> str:
        """The lines that hold these offsets, or of a long line the part around them."""
        text = self.source.text
        before, after = text[max(start - _QUOTED, 0) : start], text[end : end + _QUOTED]
        lines = before.rpartition("\n")[2] + text[start:end] + after.partition("\n")[0]
        return lexer.readable(lines).replace("\r", "").strip()

    def block_at(self, offset: int) -> Block:
        starts, blocks = self._blocks
        return blocks[bisect_right(starts, offset) - 1]

    def function_at(self, offset: int) -> tuple[int, int]:
        """The span of the directive that holds an offset, or of the body of the function that does, or an empty one."""
        if directive := self.directive_at(offset):
            return directive.start, directive.end
        opening = self.block_at(offset).function
        return (offset, offset) if opening is None else (opening, self._function_ends[opening])

    @cached_property
    def _function_ends(self) -> dict[int | None, int]:
        starts, blocks = self._blocks
        return {block.function: end for block, end in zip(blocks, (*starts[1:], len(self.text)), strict=True)}

    @cached_property
    def _blocks(self) -> tuple[list[int], list[Block]]:
        """The innermost block from each offset on. Each branch of a chain starts within what its `#if` did."""
        directives = self.source.directives
        text = _blank(self.text, ((directive.start, directive.end) for directive in directives))
        events = [(brace.start(), brace[0]) for brace in re.finditer("[{}]", text)]
        events += [(directive.start, directive.keyword) for directive in directives]
        top = Block(0, ExecutionSpace.OUTSIDE, None)
        starts, blocks, parents = [0], [top], {top: top}
        saved: list[Block] = []
        for offset, event in sorted(events):
            block = blocks[-1]
            if event == "{":
                before = text[max(offset - _LONGEST, 0) : offset]
                block = _enter(block, offset, before[max(map(before.rfind, ";{}")) + 1 :])
                parents[block] = blocks[-1]
            elif event == "}":
                block = parents[block]
            elif event in OPENING:
                saved.append(block)
            elif event == "endif":
                saved.pop()
            elif event == "else" or event.startswith("elif"):
                block = saved[-1]
            starts.append(offset)
            blocks.append(block)
        return starts, blocks


def _enter(outer: Block, offset: int, head: str) -> Block:
    if outer.function is not None:
        is_lambda = re.search(r"\[[^\[\]]*\]\s*[\w(]", head)
        side = ExecutionSpace.UNKNOWN if outer.side is ExecutionSpace.HOST and is_lambda else outer.side
        return Block(offset, ExecutionSpace.DEVICE if _ON_DEVICE.search(head) else side, outer.function)
    if _ON_DEVICE.search(head):
        return Block(offset, ExecutionSpace.DEVICE, offset)
    for _ in range(min(head.count("<"), _DEEPEST_TEMPLATE) + 1):
        head = re.sub(r"(?:template\s*)?<[^<>]*>|\b(?:public|private|protected)\s*:", " ", head)
    if _CONTAINER.fullmatch(head):
        return Block(offset, ExecutionSpace.OUTSIDE, None)
    function = _FUNCTION.fullmatch(head)
    return Block(
        offset, ExecutionSpace.HOST if function and not _UNCLEAR.search(function[1]) else ExecutionSpace.UNKNOWN, offset
    )


@lru_cache(maxsize=4)
def code_of(source: Source) -> Code:
    """Rules take turns on one file."""
    return Code(source)
