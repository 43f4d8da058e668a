"""Split a directive's text into tokens, and parse a condition into a tree.

`defined(A) && B >= 2` becomes an `&&` node over a `defined` node and a `>=` node. Macros are not expanded here.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from crosswarp.errors import BadInput
from crosswarp.preprocessor import lexer, limits

Tokens = tuple[str, ...]

_END = ""
"""The sentinel that the parser puts after the last token."""

# Group 1 is a token. It is empty for space and comments. `\x80-\xff` are the bytes of UTF-8 letters in a name.
_TOKEN = re.compile(
    r"""
      \s++ | /\*.*?\*/ | //.*                                           # space or a comment
    | (
          (?:u8|[uUL])? (?: '(?>[^'\\]|\\.)*+' | "(?>[^"\\]|\\.)*+" )   # a literal: 'a', L"text"
        | \.?\d (?>[eEpP][+-]|'?\w|\.)*+                                # a number: 12, 0x1Fu, 1'000, 1.5e+3
        | [\w$\x80-\xff]++                                              # a name
        | && | \|\| | << | >> | [<>=!]= | \#\# | \.\.\.                 # an operator of several characters
        | .                                                             # any other character: + ( ,
      )
    """,
    re.ASCII | re.DOTALL | re.VERBOSE,
)
# An integer literal in lower case, such as `0x1f` with the suffix `ull`. The `u` may come before or after the size.
# A 64-bit number has at most 20 decimal digits.
_INTEGER = re.compile(
    r"""
    (?P<digits> 0x[0-9a-f]+ | 0b[01]+ | 0[0-7]* | [1-9][0-9]{0,19} )     # 0x1f, 0b101, 017, 12
    (?P<suffix> u(?:ll?|z)? | (?:ll?|z)u? )?                             # u, ull, uz; l, llu, z
    """,
    re.VERBOSE,
)
_OPERATOR_WORDS = {
    "and": "&&",
    "or": "||",
    "not": "!",
    "not_eq": "!=",
    "bitand": "&",
    "bitor": "|",
    "xor": "^",
    "compl": "~",
}
"""C++'s other spellings of operators."""


def _rank_operators() -> dict[str, int]:
    loosest_first = (",", "?", "||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
    precedence = {}
    for level, operators in enumerate(loosest_first):
        for operator in operators.split():
            precedence[operator] = level
    return precedence


PRECEDENCE = _rank_operators()
"""How tightly each binary operator binds. A higher number binds tighter."""
LOOSEST = 0
"""The precedence of `,`. As a minimum precedence, it allows every operator."""
UNARY = max(PRECEDENCE.values()) + 1
"""The precedence of a single operand, such as `!x` or `(x + 1)`, which binds tighter than any binary operator."""
COMPARISONS = frozenset(("==", "!=", "<", ">", "<=", ">="))


class NotAnExpression(Exception):
    """The tokens don't form a condition that we can read."""


class IntegerLiteral(NamedTuple):
    """The value and type of a token such as `0x10u`."""

    value: int
    unsigned: bool


class Node:
    """A part of a condition: an operator with its operands, or a leaf."""

    __slots__ = ("args", "end", "op", "start", "word")

    def __init__(self, op: str, start: int, end: int, args: Sequence["Node"] = (), word: str = "") -> None:
        self.op = op
        """An operator, or `()` for brackets. For a leaf, one of `literal`, `name`, `defined` and `call`."""
        self.args = args
        """The operands. `a && b && c` is one node with three, and so is such a chain of `||`."""
        self.word = word
        """For a leaf, the literal's text or the macro's name. Empty for an operator."""
        # The node covers `tokens[start:end]`.
        self.start = start
        self.end = end

    @property
    def precedence(self) -> int:
        """How tightly its own operator binds."""
        if len(self.args) > 1:
            return PRECEDENCE[self.op]
        return UNARY

    @property
    def bare(self) -> "Node":
        """The node without the brackets around it."""
        if self.op == "()":
            return self.args[0].bare
        return self

    def walk(self) -> list["Node"]:
        """List this node and all below it, level by level."""
        nodes = [self]
        for node in nodes:  # the list grows while we go through it
            nodes.extend(node.args)
        return nodes


@lru_cache(maxsize=8192)
def tokenize(text: str) -> Tokens:
    """Split a directive's text into tokens. Comments are dropped, and `and` becomes `&&`, and so on."""
    tokens = _TOKEN.findall(lexer.unsplice(text))
    return tuple(_OPERATOR_WORDS.get(token, token) for token in tokens if token)


@lru_cache(maxsize=1024)
def token_spans(text: str) -> Sequence[tuple[int, int]]:
    """Give the start and end of each of `tokenize`'s tokens in the text as written."""
    # The regex runs on the text without its line splices (backslash, newline), so map its offsets back.
    splice_offsets: set[int] = set()
    for splice in re.finditer(lexer.SPLICE, text):
        splice_offsets.update(range(splice.start(), splice.end()))
    original_offsets = [offset for offset in range(len(text)) if offset not in splice_offsets]

    spans = []
    for match in _TOKEN.finditer(lexer.unsplice(text)):
        if match[1]:
            first = original_offsets[match.start()]
            last = original_offsets[match.end() - 1]
            spans.append((first, last + 1))
    return spans


def is_name(token: str) -> bool:
    """Tell whether a token is an identifier. `L"text"` starts like one, but is not."""
    starts_like_name = token[0].isalpha() or token[0] in "_$"
    return starts_like_name and token[-1] not in "'\""


def integer(token: str) -> IntegerLiteral | None:
    """Read an integer or a plain character literal. Return None for any other token, or a value over 64 bits."""
    is_character = len(token) == len("'a'") and token[0] == "'" and token.isascii()
    if is_character:
        return IntegerLiteral(ord(token[1]), unsigned=False)

    match = _INTEGER.fullmatch(token.replace("'", "").lower())  # `'` is a digit separator
    if not match:
        return None
    digits = match["digits"]
    if digits.startswith("0") and digits.isdigit():
        value = int(digits, 8)  # in C, a leading zero means octal
    else:
        value = int(digits, 0)  # Python reads `0x` and `0b` as C does
    if value >= 2**64:
        return None
    suffix = match["suffix"] or ""
    # A value too large for int64 is unsigned even without the suffix.
    return IntegerLiteral(value, unsigned="u" in suffix or value >= 2**63)


def bracket_step(token: str) -> int:
    """Tell how a token changes the number of open round brackets."""
    if token == "(":
        return 1
    if token == ")":
        return -1
    return 0


@lru_cache(maxsize=8192)
def parse(tokens: Tokens) -> Node | None:
    """Parse a condition. Return None if the tokens, with macros unexpanded, are not a valid expression."""
    try:
        node = _Parser(tokens).expression(LOOSEST, depth=0)
    except NotAnExpression:
        return None
    if node.end != len(tokens):  # tokens are left over, as in `1 2`
        return None
    return node


class _Parser:
    """A recursive parser that uses precedence climbing. Its methods raise NotAnExpression.

    In `a + b * c`, the right side of `+` is read with a minimum precedence above that of `+`, so it takes all of `b *
    c`.
    """

    def __init__(self, tokens: Tokens) -> None:
        self.tokens = (*tokens, _END)
        self.position = 0

    def peek(self) -> str:
        return self.tokens[self.position]

    def take(self) -> str:
        token = self.tokens[self.position]
        if token == _END:
            raise NotAnExpression
        self.position += 1
        return token

    def expect(self, token: str) -> None:
        if self.take() != token:
            raise NotAnExpression

    def expression(self, min_precedence: int, depth: int) -> Node:
        """Read operands for as long as the operators between them bind at least as tightly as `min_precedence`."""
        left = self.operand(depth)
        while True:
            level = PRECEDENCE.get(self.peek())
            if level is None or level < min_precedence:
                return left
            op = self.take()
            if op == "?":
                if_true = self.expression(LOOSEST, depth + 1)
                self.expect(":")
                if_false = self.expression(level, depth + 1)  # not `level + 1`, because `?:` groups to the right
                args = [left, if_true, if_false]
            else:
                args = [left, self.expression(level + 1, depth)]
                # `a && b && c` becomes one node with three operands.
                while op in ("&&", "||") and self.peek() == op:
                    self.take()
                    args.append(self.expression(level + 1, depth))
            left = Node(op, left.start, self.position, args)

    def operand(self, depth: int) -> Node:
        """Read a leaf, an expression in brackets, or either after a unary operator."""
        if depth > limits.NESTING:
            raise BadInput(f"this condition is nested over {limits.NESTING} deep")
        start = self.position
        token = self.take()

        if token in ("!", "~", "-", "+"):
            operand = self.operand(depth + 1)
            return Node(token, start, self.position, [operand])
        if token == "(":
            inner = self.expression(LOOSEST, depth + 1)
            self.expect(")")
            return Node("()", start, self.position, [inner])
        if token == "defined":
            name = self.name_after_defined()
            return Node("defined", start, self.position, word=name)
        if is_name(token):
            if self.peek() != "(":
                return Node("name", start, self.position, word=token)
            self.skip_arguments()
            return Node("call", start, self.position, word=token)
        # A character such as '\n' is a literal too, though we don't work out its value.
        if token.endswith("'") or integer(token):
            return Node("literal", start, self.position, word=token)
        raise NotAnExpression

    def name_after_defined(self) -> str:
        """Read `X` or `(X)`."""
        has_brackets = self.peek() == "("
        if has_brackets:
            self.take()
        name = self.take()
        if not is_name(name):
            raise NotAnExpression
        if has_brackets:
            self.expect(")")
        return name

    def skip_arguments(self) -> None:
        """Skip a call's arguments, which may be anything, as in `__has_include(<a/b.h>)`."""
        self.expect("(")
        open_brackets = 1
        while open_brackets:
            open_brackets += bracket_step(self.take())
