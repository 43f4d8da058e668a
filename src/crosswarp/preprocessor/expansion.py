"""Expands the macros of a condition, by the standard's rules."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

from crosswarp.errors import BadInput
from crosswarp.preprocessor import lexer, limits
from crosswarp.preprocessor.expression import NotAnExpression, Tokens, is_name, tokenize


class Definition(NamedTuple):
    body: Tokens
    parameters: Tokens | None = None
    """None for an object-like macro."""
    variadic: bool = False


_Token = tuple[str, frozenset[str]]
"""A token, and the macros whose expansion made it: it may not be expanded as one of them."""
Resolver = Callable[[str, bool], Definition | None]
"""Takes a name, and whether a bracket follows it."""


@lru_cache(maxsize=4096)
def read_definition(text: str) -> Definition:
    """From what follows `#define`."""
    tokens = tokenize(text)
    if not re.match(r"(?>\s|/\*.*?\*/)*+[\w$]++\(", lexer.unsplice(text), re.DOTALL) or ")" not in tokens:
        return Definition(tokens[1:])
    close = tokens.index(")")
    listed = tokens[2:close]
    parameters = tuple(filter(is_name, listed))
    if listed[-1:] == ("...",) and listed[-2:-1] in ((), (",",)):
        parameters += ("__VA_ARGS__",)
    return Definition(tokens[close + 1 :], parameters, "..." in listed)


def expand(tokens: Tokens, resolve: Resolver) -> Tokens:
    return tuple(token for token, _ in _Expander(resolve).expand([(token, frozenset()) for token in tokens], 0))


class _Expander:
    def __init__(self, resolve: Resolver) -> None:
        self.resolve = resolve
        self.budget = limits.TOKENS

    def expand(self, tokens: list[_Token], depth: int) -> list[_Token]:
        pending, done = tokens[::-1], []
        while pending:
            name, hidden = token = pending.pop()
            called = bool(pending) and pending[-1][0] == "("
            # An argument is expanded before anything looks for `defined` in it.
            if name == "defined" and not depth:
                done += [token, *(pending.pop() for _ in range(min(len(pending), 2 if called else 1)))]
                continue
            definition = self.resolve(name, called) if is_name(name) and name not in hidden else None
            if definition is None or (definition.parameters is not None and not called):
                done.append(token)
                continue
            arguments: dict[str, list[_Token]] = {}
            if definition.parameters is not None:
                arguments, closing = self.arguments(definition, pending)
                hidden &= closing
            hidden |= {name}
            body = self.substitute(definition, arguments, depth)
            self.budget -= len(body) + 1
            if self.budget < 0 or max(depth, len(hidden)) > limits.NESTING:
                limit = f"{limits.TOKENS:,} tokens or {limits.NESTING} levels"
                raise BadInput(f"{name} expands without end here, or past {limit}")
            pending += [(text, own | hidden) for text, own in reversed(body)]
        return done

    def arguments(self, macro: Definition, pending: list[_Token]) -> tuple[dict[str, list[_Token]], frozenset[str]]:
        parameters = macro.parameters or ()
        found: list[list[_Token]] = [[]]
        pending.pop()
        brackets = 1
        while pending:
            token = pending.pop()
            brackets += {"(": 1, ")": -1}.get(token[0], 0)
            if not brackets:
                if macro.variadic and len(found) == len(parameters) - 1:
                    found.append([])
                if len(found) != len(parameters) and (parameters or found != [[]]):
                    break
                return dict(zip(parameters, found, strict=False)), token[1]
            if token[0] == "," and brackets == 1 and not (macro.variadic and len(found) == len(parameters)):
                found.append([])
            else:
                found[-1].append(token)
        raise NotAnExpression

    def substitute(self, macro: Definition, arguments: dict[str, list[_Token]], depth: int) -> list[_Token]:
        body = macro.body
        if "__VA_OPT__" in body or (arguments and "#" in body):
            raise NotAnExpression
        result: list[_Token] = []
        left_is_empty = True
        for before, token, after in zip(("", *body), body, (*body[1:], ""), strict=False):
            if token == "##":
                continue
            part = arguments.get(token, [(token, frozenset())])
            if token in arguments and "##" not in (before, after):
                part = self.expand(part, depth + 1)
            if before == "##" and not left_is_empty:
                result += self.paste(result.pop(), part, macro.variadic and token in arguments)
            else:
                result += part
                left_is_empty = not part
        return result

    def paste(self, left: _Token, right: list[_Token], variadic: bool) -> Iterable[_Token]:
        if left[0] == "," and variadic:
            return [left, *right] if right else []
        return [(left[0] + right[0][0], left[1] & right[0][1]), *right[1:]] if right else [left]
