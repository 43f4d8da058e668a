"""Looks up what a word in C++ code stands for, if it is a macro or a constant such as `constexpr int kLanes = 32;`.

The rules need this to see that `step = kLanes / 2` starts at 16, or that `FULL_MASK` is `0xffffffff`. A word may have
several values, because each branch of an `#if` may define it differently. So each value comes with a `where`: the set
of configurations in which it applies, as a bit mask.
"""

import re
from functools import cached_property

from msgspec import Struct

from crosswarp.preprocessor import Definition, Scope, code_of, integer, may, must

CONSTANT_TYPE = r"\bconst(?:expr)?\b[\w: ]* "
"""A regex for the text before a constant's name in its declaration, such as `constexpr unsigned int `."""
# `constexpr int kLanes = 32;`. The possessive quantifiers (`++`, `*+`) prevent slow backtracking.
_DECLARATION = re.compile(rf"{CONSTANT_TYPE}(?P<name>\w++)\s*+=(?P<value>[^;,=]*+);")

# Declarations are grouped by the offset of their function's opening brace. This is the key for those in no function.
_GLOBAL = None


class _Value(Struct, frozen=True):
    """One thing that a name may stand for, and the configurations where it does."""

    text: str
    where: int


class Constants:
    """The macros and constants of one file."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._code = code_of(scope.source)

    def values(self, word: str, offset: int, where: int) -> dict[str, int]:
        """Map each possible value of the word at `offset` to the part of `where` in which it has that value.

        Values are source text. Anything but a name, such as `32` or `a + b`, is its own value. The result is empty for
        a name that is neither a macro nor a constant of this file.
        """
        word = word.strip("() ")
        if not word.isidentifier():
            return {word: where}
        candidates = self._declared_values(word, offset, where)
        for meaning, truth in self._scope.macro_state.at(word, offset).items():
            if isinstance(meaning, Definition):
                candidates.append(_Value(" ".join(meaning.body), may(truth)))

        values: dict[str, int] = {}
        for candidate in candidates:
            relevant = candidate.where & where
            if relevant:
                text = candidate.text.strip("() ")
                values[text] = values.get(text, 0) | relevant
        return values

    def number(self, word: str, offset: int, where: int) -> int | None:
        """Return a word's integer value, or None unless it has exactly one in these configurations."""
        literals = {integer(text) for text in self.values(word, offset, where)}
        if len(literals) != 1:
            return None
        (literal,) = literals
        return literal[0] if literal else None  # `integer` returns the value and whether it is unsigned

    def _declared_values(self, name: str, offset: int, where: int) -> list[_Value]:
        """List the values of the constants that a name may mean at `offset`."""
        by_function = self._declarations.get(name, {})
        values = []
        if self._code.directive_at(offset):
            # The name is in a macro's body, which may be expanded in any function. So every declaration may apply.
            for declarations in by_function.values():
                values += [self._value_of(declaration, where) for declaration in declarations]
            return values

        # Follow C++'s scoping, roughly: the function's own declarations, nearest first, and then the global ones.
        function = self._code.block_at(offset).function
        if function is not _GLOBAL:
            for declaration in reversed(by_function.get(function, [])):
                if declaration.start() < offset:
                    values.append(self._value_of(declaration, where))
                    # Where this declaration is compiled, it shadows earlier and global declarations.
                    where &= ~must(self._scope.compiled_at(declaration.start()))
        for declaration in by_function.get(_GLOBAL, []):
            values.append(self._value_of(declaration, where))
        return values

    def _value_of(self, declaration: re.Match[str], where: int) -> _Value:
        return _Value(declaration["value"], may(self._scope.compiled_at(declaration.start())) & where)

    @cached_property
    def _declarations(self) -> dict[str, dict[int | None, list[re.Match[str]]]]:
        """The declarations of constants, by name and then by the function that holds them."""
        found: dict[str, dict[int | None, list[re.Match[str]]]] = {}
        for declaration in _DECLARATION.finditer(self._code.text):
            function = self._code.block_at(declaration.start()).function
            by_function = found.setdefault(declaration["name"], {})
            by_function.setdefault(function, []).append(declaration)
        return found
