"""Finds a file's directives as the preprocessor does. Text is decoded as Latin-1, so an offset is a byte's too."""

import re
from collections.abc import Iterator
from functools import cache

from crosswarp.errors import BadInput

SPLICE = r"\\[ \t]*+\r?\n"
_SPLICES = rf"(?>{SPLICE})*+"
_BLOCK_COMMENT = rf"/{_SPLICES}\*(?>[^*]++|\*(?!{_SPLICES}/))*+\*{_SPLICES}/"
COMMENT = rf"{_BLOCK_COMMENT}|/{_SPLICES}/(?>[^\n\\]++|{SPLICE}|\\)*+"
# A quote that is never closed runs to the end of its line, as in gcc and clang.
_STRING = rf'"(?>[^"\\\n]++|{SPLICE}|\\{_SPLICES}[^\n]?)*+"?'
_CHARACTER = _STRING.replace('"', "'")
_GAP = rf"(?>[ \t\f\v]++|{_BLOCK_COMMENT}|{SPLICE})*+"
# Stops at a line end, at an unclosed comment, and at a quote that may be a raw string or a digit separator.
_PLAIN = rf"""[^"'/\\\n]++|{COMMENT}|/(?!{_SPLICES}\*)|(?<!R){_STRING}|(?<![\w.]){_CHARACTER}|{SPLICE}|\\"""

_TO_LINE_END = re.compile(rf"(?>{_PLAIN})*+", re.ASCII)
_TO_DIRECTIVE = re.compile(rf"(?>\n(?![ \t\f\v]*+[#%/\\])|\n(?!{_GAP}(?:#|%:))|{_PLAIN})*+", re.ASCII)
_HEAD = re.compile(rf"{_GAP}(?:#|%:){_GAP}((?>\w++|{SPLICE}(?=\w))*+)(?:{_GAP}(?:<[^>\n]*+>|(\w++)))?", re.ASCII)
_RAW_OPENING = re.compile(r'(?:(?<=\WR)|(?<=^R)|(?<=\W[uUL]R)|(?<=\Wu8R))"([^\s()\\]{0,16})\(', re.ASCII)
_NUMBER_BEFORE = re.compile(r"(?<![\w.])\.?\d[\w.']*$", re.ASCII)
_BOM = "\xef\xbb\xbf"


class Directive:
    __slots__ = ("body", "end", "keyword", "line", "name", "start", "stop")

    def __init__(self, head: re.Match[str], stop: int, end: int, line: int) -> None:
        self.keyword: str = unsplice(head[1])
        self.name: str = head[2] or ""
        """The word after the keyword: the macro of a `#define`, `#undef` or `#ifdef`."""
        self.start, self.body, self.stop, self.end = head.start(), head.end(1), stop, end
        """Offsets: its line's start, the keyword's end, its line break, and the next line's start."""
        self.line = line
        if self.name and head.string.startswith("\\", head.end()):
            self.name = re.split(r"\W", unsplice(head.string[head.start(2) : stop]), maxsplit=1)[0]


def decode(data: bytes) -> str:
    """The text to lex. A lone carriage return ends a line."""
    text = data.decode("latin-1")
    return re.sub(r"\r(?!\n)", "\n", text) if "\r" in text else text


def readable(text: str) -> str:
    """A piece of the lexer's text, for people."""
    return text.encode("latin-1").decode("utf-8-sig", errors="replace")


def text_start(text: str) -> int:
    return len(_BOM) if text.startswith(_BOM) else 0


def unsplice(text: str) -> str:
    return re.sub(SPLICE, "", text) if "\\" in text else text


def directives(text: str) -> Iterator[Directive]:
    position = counted = text_start(text)
    line, size = 1, len(text)
    while position < size:
        if head := _HEAD.match(text, position):
            end = _skip(_TO_LINE_END, text, head.end())
            line += text.count("\n", counted, position)
            counted = position
            yield Directive(head, end - (text[end - 1] == "\r"), min(end + 1, size), line)
            position = end
        position = _skip(_TO_DIRECTIVE, text, position) + 1


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    """The line break that the pattern stops at, or the end of the text."""
    while True:
        match = pattern.match(text, position)
        assert match
        position = match.end()
        if position == len(text) or text[position] == "\n":
            return position
        if text[position] == "/":
            raise BadInput("this comment is never closed", text.count("\n", 0, position) + 1)
        position = _after_quote(text, position)


def _after_quote(text: str, position: int) -> int:
    if raw := _RAW_OPENING.match(text, position):
        closing = f'){raw[1]}"'
        if (end := text.find(closing, raw.end())) < 0:
            raise BadInput("this raw string is never closed", text.count("\n", 0, position) + 1)
        return end + len(closing)
    separates = text[position] == "'" and text[position + 1 : position + 2].isalnum()
    if separates and _NUMBER_BEFORE.search(text, max(position - 200, 0), position):
        return position + 1
    literal = _literal().match(text, position)
    assert literal
    return literal.end()


@cache
def _literal() -> re.Pattern[str]:
    return re.compile(f"{_STRING}|{_CHARACTER}")


def pieces(text: str, start: int, end: int) -> Iterator[tuple[str, int, int]]:
    """Each `comment`, `literal` and logical line's `break` between two offsets, with its span."""
    pattern = re.compile(rf"""(?P<comment>{COMMENT})|(?P<literal>["'])|(?P<break>\n)|{SPLICE}""")
    while match := pattern.search(text, start, end):
        start = _after_quote(text, match.start()) if match["literal"] else match.end()
        if match.lastgroup and not (match["literal"] and start == match.end()):
            yield match.lastgroup, match.start(), start
