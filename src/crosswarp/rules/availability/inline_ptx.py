r"""Finds the PTX instructions and special registers in a file's `asm` statements.

    asm("{ .reg .pred p; setp.ne.b32 p, %2, 0;\n"          setp.ne.b32
        "@p ld.global.L2::128B." TYPE " %0, [%1]; }"       ld.global.L2::128B.?
        : "=r"(x) : "l"(from), "r"(wanted));

Macros are not expanded, so whatever stands between the string literals becomes a `?`. Each name keeps its own offset in
the file, because an `#if` may choose between the literals of one statement.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from crosswarp.catalog.instructions import HOLE
from crosswarp.preprocessor import Code, lexer

# This starts with a literal, and not with `\b`, so that the search can skip ahead.
_ASM = re.compile(r"asm(?<![A-Za-z0-9]asm)(?:__)?(?:\s+(?:volatile|__volatile(?:__)?|inline|goto))*\s*\(")
_ASM_IN_BYTES = re.compile(rb"asm(?:__)?[\s\\]*+(?:[(/]|volatile|__volatile|inline|goto)")
_END_OF_TEMPLATE = re.compile(r"[():;]|asm\b")
_RAW_STRING = re.compile(r'"(?P<tag>[^\s()\\]*)\((?P<text>.*)\)(?P=tag)"', re.DOTALL)
_ESCAPE = re.compile(rf"(?P<splice>{lexer.SPLICE})|\\(?P<letter>.)", re.DOTALL)

_PTX_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_STATEMENT = re.compile(
    r"""
    (?> [\s{}]++ | [\w$%=?]++ \s*+ :(?!:) )*+                   # braces and labels
    (?> @ \s*+ !? \s*+ [\w$%?]++ \s++ )?+                       # a predicate
    (?P<name> [a-z][\w?]*+ (?> \s*+ \.[\w:?%]*+ )*+ )?          # such as `ld.global.f32`; a `.reg` has none
    (?P<operands> [^;]*+ ) ;?
    """,
    re.VERBOSE,
)
_OPERAND_IN_NAME = re.compile(r"%\w*")  # as in `m64n%3k16`, where the compiler puts in a constant
_SPECIAL_REGISTER = re.compile(r"%[a-z]\w{3,}+(?!\?)")


class WrittenName(NamedTuple):
    """The name of an instruction, such as `ld.global.f32`, or of a special register, such as `%clusterid`."""

    name: str
    offset: int


class AsmTemplate:
    """The text of one `asm` statement, joined from its literals, and where each part of it is in the file."""

    def __init__(self, end: int) -> None:
        self.text = ""
        self.end = end
        """The offset of the colon before the operands, or of the closing bracket."""
        self._starts: list[int] = []
        self._offsets: list[int] = []

    def add(self, text: str, offset: int) -> None:
        self._starts.append(len(self.text))
        self._offsets.append(offset)
        self.text += text

    def offset_of(self, index: int) -> int:
        part = bisect_right(self._starts, index) - 1
        return self._offsets[part] + index - self._starts[part]


def may_have_asm(data: bytes) -> bool:
    """Tell, without lexing, whether a file may have an `asm` statement."""
    return bool(_ASM_IN_BYTES.search(data))


def written_names(code: Code) -> Iterator[WrittenName]:
    """Yield the instructions and special registers of all `asm` statements, those in macros too."""
    for template in templates(code):
        yield from names_in(template)


def templates(code: Code) -> Iterator[AsmTemplate]:
    for keyword in _ASM.finditer(code.text):
        word_before = code.text[max(keyword.start() - 3, 0) : keyword.start()]
        if not re.search(r"[^\W_]_+$", word_before):  # the end of another name, such as `run_asm`
            yield _read_template(code, keyword.end())


def names_in(template: AsmTemplate) -> Iterator[WrittenName]:
    ptx = without_comments(template.text)
    for statement in _STATEMENT.finditer(ptx):
        if not statement["name"]:
            continue
        name = _OPERAND_IN_NAME.sub(HOLE, "".join(statement["name"].split()))
        yield WrittenName(name, template.offset_of(statement.start("name")))
        for register in _SPECIAL_REGISTER.finditer(ptx, *statement.span("operands")):
            yield WrittenName(register[0], template.offset_of(register.start()))


def without_comments(ptx: str) -> str:
    """Put spaces in place of PTX's comments, so that the indexes stay as they are."""
    return _PTX_COMMENT.sub(lambda comment: " " * len(comment[0]), ptx)


def _read_template(code: Code, start: int) -> AsmTemplate:
    """Join the literals from an `asm`'s opening bracket up to its first colon."""
    text = code.source.text
    own_directive = code.directive_at(start)
    end = _template_end(code, start)
    template = AsmTemplate(end)
    position = start
    depth = 0  # of the brackets of a macro's call, whose arguments are not part of the text
    for kind, piece_start, piece_end in lexer.pieces(text, start, end):
        if kind != "literal":
            continue
        directive = code.directive_at(piece_start)
        if directive is not own_directive:
            continue  # a literal in an `#error`, say
        between, has_directive = _code_between(code, position, piece_start)
        depth += between.count("(") - between.count(")")
        raw = _RAW_STRING.fullmatch(text, piece_start, piece_end) if between.endswith("R") else None
        if raw:
            between = between.removesuffix("R")
        _add_gap(template, position, has_code=bool(between.strip()), has_directive=has_directive)
        position = piece_end
        if depth > 0:
            continue
        if raw:
            template.add(raw["text"], raw.start("text"))
        else:
            _add_string(template, text, piece_start + 1, piece_end - 1)
    # What follows the last literal may complete its last name.
    between, has_directive = _code_between(code, position, end)
    _add_gap(template, position, has_code=bool(between.strip()), has_directive=has_directive)
    return template


def _template_end(code: Code, start: int) -> int:
    """Find the colon or the bracket that ends the template."""
    own_directive = code.directive_at(start)
    end = own_directive.stop if own_directive else len(code.text)
    depth = 0
    for match in _END_OF_TEMPLATE.finditer(code.text, start, end):
        if code.directive_at(match.start()) is not own_directive:
            continue
        if match[0] == "(":
            depth += 1
        elif depth == 0 or match[0] in (";", "asm"):  # each branch of an `#if` may open the statement anew
            return match.start()
        elif match[0] == ")":
            depth -= 1
    return end


def _code_between(code: Code, start: int, end: int) -> tuple[str, bool]:
    """Give the code between two offsets without its directives, and tell whether there are any."""
    directives = code.source.directives
    index = bisect_right(directives, start, key=lambda directive: directive.start)
    between = ""
    has_directive = False
    while index < len(directives) and directives[index].start < end:
        between += code.text[start : directives[index].start]
        start = directives[index].end
        has_directive = True
        index += 1
    return between + code.text[start:end], has_directive


def _add_gap(template: AsmTemplate, offset: int, *, has_code: bool, has_directive: bool) -> None:
    """Stand in for what lies between two literals."""
    if has_code and not template.text.endswith(HOLE):
        template.add(HOLE, offset)
    # A name must not run on into an `#if`, or it would collect the modifiers of all the branches.
    if has_directive and template.text.rstrip()[-1:] not in ("", ";", "{", "}"):
        if template.text[-1].isspace():
            template.add(",", offset)
        else:
            template.add(HOLE + ",", offset)


def _add_string(template: AsmTemplate, text: str, start: int, end: int) -> None:
    """Add the content of an ordinary string literal. Of the escapes, only a line break matters: it ends a comment."""
    for escape in _ESCAPE.finditer(text, start, end):
        template.add(text[start : escape.start()], start)
        if not escape["splice"]:
            template.add("\n" if escape["letter"] == "n" else " ", escape.start())
        start = escape.end()
    template.add(text[start:end], start)
