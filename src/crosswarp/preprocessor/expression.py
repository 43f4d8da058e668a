"""The tokens of a directive, and the tree of a condition."""

import re
from collections.abc import Sequence
from functools import lru_cache

from crosswarp.errors import BadInput
from crosswarp.preprocessor import lexer, limits

Tokens = tuple[str, ...]
_TOKEN = re.compile(
    r"""\s++|/\*.*?\*/|//.*|((?:u8|[uUL])?(?:'(?>[^'\\]|\\.)*+'|"(?>[^"\\]|\\.)*+")"""
    r"""|\.?\d(?>[eEpP][+-]|'?\w|\.)*+|[\w$\x80-\xff]++|&&|\|\||<<|>>|[<>=!]=|\#\#|\.\.\.|.)""",
    re.ASCII | re.DOTALL,
)
_INTEGER = re.compile(r"(0x[0-9a-f]+|0b[01]+|0[0-7]*|[1-9][0-9]{0,19})(?:(u)(?:ll?|z)?|(?:ll?|z)(u)?)?")
_SPELLINGS = {
    "and": "&&",
    "or": "||",
    "not": "!",
    "not_eq": "!=",
    "bitand": "&",
    "bitor": "|",
    "xor": "^",
    "compl": "~",
}
_LEVELS = (",", "?", "||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
UNARY = len(_LEVELS)
COMPARISONS = frozenset(("==", "!=", "<", ">", "<=", ">="))


class NotAnExpression(Exception):
    pass


class Node:
    """`op` is an operator, `()`, or one of `literal`, `name`, `defined` and `call`. `&&` and `||` are flattened."""

    __slots__ = ("args", "end", "op", "start", "word")

    def __init__(self, op: str, start: int, end: int, args: Sequence["Node"] = (), word: str = "") -> None:
        self.op, self.args, self.word = op, args, word
        self.start, self.end = start, end
        """Indexes of tokens."""

    @property
    def precedence(self) -> int:
        return PRECEDENCE[self.op] if len(self.args) > 1 else UNARY

    @property
    def bare(self) -> "Node":
        return self.args[0].bare if self.op == "()" else self

    def walk(self) -> list["Node"]:
        nodes = [self]
        for node in nodes:
            nodes.extend(node.args)
        return nodes


@lru_cache(maxsize=8192)
def tokenize(text: str) -> Tokens:
    return tuple(_SPELLINGS.get(token, token) for token in _TOKEN.findall(lexer.unsplice(text)) if token)


@lru_cache(maxsize=1024)
def spans(text: str) -> Sequence[tuple[int, int]]:
    """Where each of `tokenize`'s tokens lies in the text as written."""
    spliced = {at for match in re.finditer(lexer.SPLICE, text) for at in range(*match.span())}
    offsets = [at for at in range(len(text)) if at not in spliced]
    found = _TOKEN.finditer(lexer.unsplice(text))
    return [(offsets[match.start()], offsets[match.end() - 1] + 1) for match in found if match[1]]


def is_name(token: str) -> bool:
    return (token[0].isalpha() or token[0] in "_$") and token[-1] not in "'\""


def integer(token: str) -> tuple[int, bool] | None:
    """A literal's value, and whether it is unsigned."""
    if len(token) == 3 and token[0] == "'" and token.isascii():
        return ord(token[1]), False
    if not (match := _INTEGER.fullmatch(token.replace("'", "").lower())):
        return None
    value = int(match[1], 8 if match[1][0] == "0" and match[1].isdigit() else 0)
    return (value, bool(match[2] or match[3]) or value >= 2**63) if value < 2**64 else None


@lru_cache(maxsize=8192)
def parse(tokens: Tokens) -> Node | None:
    """None for tokens that are no expression as they stand."""
    parser = _Parser(tokens)
    try:
        node = parser.binary(0, 0)
    except NotAnExpression:
        return None
    return node if node.end == len(tokens) else None


class _Parser:
    def __init__(self, tokens: Tokens) -> None:
        self.tokens, self.at = (*tokens, ""), 0

    def take(self, expected: str | None = None) -> str:
        token = self.tokens[self.at]
        if not token or (expected and token != expected):
            raise NotAnExpression
        self.at += 1
        return token

    def binary(self, lowest: int, depth: int) -> Node:
        left = self.unary(depth)
        while (level := PRECEDENCE.get(self.tokens[self.at], -1)) >= lowest:
            op = self.take()
            if op == "?":
                then = self.binary(0, depth + 1)
                self.take(":")
                args = [left, then, self.binary(level, depth + 1)]
            else:
                args = [left, self.binary(level + 1, depth)]
                while op in ("&&", "||") and self.tokens[self.at] == op:
                    self.take()
                    args.append(self.binary(level + 1, depth))
            left = Node(op, left.start, self.at, args)
        return left

    def unary(self, depth: int) -> Node:
        if depth > limits.NESTING:
            raise BadInput(f"this condition is nested over {limits.NESTING} deep")
        start, token = self.at, self.take()
        if token in ("!", "~", "-", "+"):
            operand = self.unary(depth + 1)
            return Node(token, start, self.at, [operand])
        if token == "(":
            inner = self.binary(0, depth + 1)
            self.take(")")
            return Node("()", start, self.at, [inner])
        if token == "defined":
            bracketed = self.tokens[self.at] == "(" and self.take()
            if not is_name(name := self.take()):
                raise NotAnExpression
            if bracketed:
                self.take(")")
            return Node("defined", start, self.at, word=name)
        if not is_name(token):
            if token[-1] != "'" and integer(token) is None:
                raise NotAnExpression
            return Node("literal", start, self.at, word=token)
        if self.tokens[self.at] != "(":
            return Node("name", start, self.at, word=token)
        brackets = 0
        while brackets := brackets + {"(": 1, ")": -1}.get(self.take(), 0):
            pass
        return Node("call", start, self.at, word=token)
