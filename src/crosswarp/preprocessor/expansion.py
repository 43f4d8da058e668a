"""Expand the macros of a condition, by the rules of the C standard.

Given `#define AT_LEAST(major) (CUDA_VERSION >= major * 1000)`, `AT_LEAST(12)` becomes `(CUDA_VERSION >= 12 * 1000)`.

A macro is not expanded within its own expansion. To ensure that, each token carries a *hide set*: the macros whose
expansion made it. After `#define A (A + 1)`, the `A` in the body has A in its hide set, and stays as it is. This is
Prosser's algorithm, on which the standard's wording is based.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from crosswarp.errors import BadInput
from crosswarp.preprocessor import lexer, limits
from crosswarp.preprocessor.expression import NotAnExpression, Tokens, bracket_step, is_name, tokenize

# A macro has parameters only if `(` directly follows its name: `F(x) x`, but not `F (x)`. Comments may come first.
_FUNCTION_LIKE = re.compile(r"(?>\s|/\*.*?\*/)*+[\w$]++\(", re.DOTALL)


class Definition(NamedTuple):
    """What a `#define` gives a macro."""

    body: Tokens
    parameters: Tokens | None = None
    """None for an object-like macro, which takes no brackets."""
    variadic: bool = False
    """Whether the last parameter takes all remaining arguments."""


Resolver = Callable[[str, bool], Definition | None]
"""Takes a name and whether `(` follows it. Returns the name's definition, or None to leave the name unexpanded."""


class _Token(NamedTuple):
    text: str
    hide_set: frozenset[str] = frozenset()


_Arguments = dict[str, list[_Token]]
"""The tokens given for each parameter."""


@lru_cache(maxsize=4096)
def read_definition(text: str) -> Definition:
    """Read the text that follows `#define`, starting with the macro's name."""
    tokens = tokenize(text)
    if not _FUNCTION_LIKE.match(lexer.unsplice(text)) or ")" not in tokens:
        return Definition(body=tokens[1:])

    closing = tokens.index(")")
    in_brackets = tokens[2:closing]  # after the name and `(`
    parameters = tuple(token for token in in_brackets if is_name(token))
    # In GNU's `F(rest...)`, the variadic parameter has a name. A bare `...` is named `__VA_ARGS__`.
    if in_brackets == ("...",) or in_brackets[-2:] == (",", "..."):
        parameters += ("__VA_ARGS__",)
    return Definition(body=tokens[closing + 1 :], parameters=parameters, variadic="..." in in_brackets)


def expand(tokens: Tokens, resolve: Resolver) -> Tokens:
    """Expand all macros. Raise NotAnExpression for a malformed call, and for `#` or `__VA_OPT__` in a macro."""
    expanded = _Expander(resolve).expand([_Token(text) for text in tokens], depth=0)
    return tuple(token.text for token in expanded)


class _Expander:
    """One expansion of a condition, with a budget that stops macros which grow without end."""

    def __init__(self, resolve: Resolver) -> None:
        self.resolve = resolve
        self.tokens_left = limits.TOKENS

    def expand(self, tokens: list[_Token], depth: int) -> list[_Token]:
        """Expand the macros in `tokens`. `depth` is 0 for the condition itself, and higher for a macro's argument."""
        pending = tokens[::-1]  # a stack, with the next token on top
        output = []
        while pending:
            token = pending.pop()
            name = token.text
            is_call = bool(pending) and pending[-1].text == "("

            # The operand of `defined` is not expanded, except within a macro's argument: compilers expand
            # arguments before they look for `defined`.
            if name == "defined" and depth == 0:
                output.append(token)
                operand_tokens = 2 if is_call else 1  # `( X` or `X`
                for _ in range(min(operand_tokens, len(pending))):
                    output.append(pending.pop())
                continue

            definition = None
            if is_name(name) and name not in token.hide_set:
                definition = self.resolve(name, is_call)
            # A macro with parameters is expanded only if `(` follows its name.
            if definition is None or (definition.parameters is not None and not is_call):
                output.append(token)
                continue

            # The replacement goes back on the stack, because it may hold further macros.
            pending += reversed(self.replace(token, definition, pending, depth))
        return output

    def replace(self, macro: _Token, definition: Definition, pending: list[_Token], depth: int) -> list[_Token]:
        """Give the tokens that replace one use of a macro. Its arguments are taken off `pending`."""
        arguments: _Arguments = {}
        hide_set = macro.hide_set
        if definition.parameters is not None:
            given_arguments, closing_bracket = _take_arguments(definition, pending)
            arguments = _match_parameters(definition, given_arguments)
            # A call that starts in a macro's expansion but ends after it is no longer inside that macro. So keep only
            # the macros that produced both the name and the `)`.
            hide_set &= closing_bracket.hide_set
        hide_set |= {macro.text}

        body = self.substitute(definition, arguments, depth)
        self.tokens_left -= len(body) + 1  # + 1, so that empty expansions use up the budget too
        # `depth` counts calls within arguments, and the hide set counts macros within macros.
        if self.tokens_left < 0 or max(depth, len(hide_set)) > limits.NESTING:
            limit = f"{limits.TOKENS:,} tokens or {limits.NESTING} levels"
            raise BadInput(f"{macro.text} expands without end here, or past {limit}")
        return [_Token(token.text, token.hide_set | hide_set) for token in body]

    def substitute(self, definition: Definition, arguments: _Arguments, depth: int) -> list[_Token]:
        """Put the arguments into a macro's body, and join the tokens around each `##`.

        Given `#define SM(n) sm_ ## n`, `SM(90)` becomes the one token `sm_90`.
        """
        body = definition.body
        # The `#` operator makes a string, which is invalid in a condition. `__VA_OPT__` is not implemented.
        makes_string = bool(arguments) and "#" in body
        if makes_string or "__VA_OPT__" in body:
            raise NotAnExpression

        result: list[_Token] = []
        left_is_empty = True  # an empty argument leaves nothing for a `##` to join to
        for index, text in enumerate(body):
            if text == "##":
                continue
            follows_paste = index > 0 and body[index - 1] == "##"
            precedes_paste = index + 1 < len(body) and body[index + 1] == "##"

            if text not in arguments:
                tokens = [_Token(text)]
            elif follows_paste or precedes_paste:
                tokens = arguments[text]  # an operand of `##` is not expanded first
            else:
                tokens = self.expand(arguments[text], depth + 1)

            if follows_paste and not left_is_empty:
                left = result.pop()
                result += _paste(left, tokens, is_variadic_argument=definition.variadic and text in arguments)
            else:
                result += tokens
                left_is_empty = not tokens
        return result


def _take_arguments(definition: Definition, pending: list[_Token]) -> tuple[list[list[_Token]], _Token]:
    """Take a call's brackets off the stack. Return the arguments in them, and the closing bracket."""
    parameters = definition.parameters or ()
    given: list[list[_Token]] = [[]]
    pending.pop()  # the opening bracket
    open_brackets = 1
    while pending:
        token = pending.pop()
        open_brackets += bracket_step(token.text)
        if open_brackets == 0:
            return given, token
        in_variadic_argument = definition.variadic and len(given) == len(parameters)
        if token.text == "," and open_brackets == 1 and not in_variadic_argument:
            given.append([])
        else:
            given[-1].append(token)
    raise NotAnExpression


def _match_parameters(definition: Definition, given: list[list[_Token]]) -> _Arguments:
    """Map each parameter's name to its argument. Raise NotAnExpression if their numbers differ."""
    parameters = definition.parameters or ()
    if not parameters and given == [[]]:  # `F()` has no arguments here, rather than one empty argument
        return {}
    if definition.variadic and len(given) == len(parameters) - 1:  # the variadic arguments were left out
        given = [*given, []]
    if len(given) != len(parameters):
        raise NotAnExpression
    return dict(zip(parameters, given, strict=True))


def _paste(left: _Token, right: list[_Token], *, is_variadic_argument: bool) -> list[_Token]:
    """Evaluate `left ## right`, which joins `left` to the first token of `right`."""
    # GNU's `, ## __VA_ARGS__` joins nothing. It drops the comma if no arguments follow.
    if left.text == "," and is_variadic_argument:
        if not right:
            return []
        return [left, *right]
    if not right:
        return [left]
    joined = _Token(left.text + right[0].text, left.hide_set & right[0].hide_set)
    return [joined, *right[1:]]
