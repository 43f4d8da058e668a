"""A condition in any language, as `and`, `or` and `not` over comparisons."""

import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from crosswarp.preprocessor.bdd import NEVER, Truth
from crosswarp.preprocessor.configurations import Axis

OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


class Mistake(NamedTuple):
    rule: str
    message: str
    suggestion: str | None = None


class Language(NamedTuple):
    both: str
    either: str
    negation: str
    """With the space that follows it, if any."""
    comparisons: dict[str, str] = {}  # noqa: RUF012
    """Where they aren't spelled as in C."""


C = Language("&&", "||", "!")


class Part(NamedTuple):
    """A major or a minor number, on the left of a comparison with a number."""

    name: str
    is_minor: bool
    op: str
    number: int


class Formula(NamedTuple):
    """`op` is `&&`, `||` or `!`; it is empty for a leaf. A leaf with an axis compares a version."""

    text: str
    op: str = ""
    args: tuple["Formula", ...] = ()
    axis: Axis | None = None
    truth: Truth = NEVER
    home: Truth = NEVER
    """Where the version is that of the build's own toolkit."""
    elsewhere: Truth = NEVER
    """Where it is tested all the same."""
    part: Part | None = None
    presence: str | None = None
    """A test that tells `home` from `elsewhere`."""
    mistakes: tuple[Mistake, ...] = ()

    def leaves(self) -> Iterator["Formula"]:
        if not self.args:
            yield self
        for arg in self.args:
            yield from arg.leaves()


def mirrored(op: str) -> str:
    return op.translate(str.maketrans("<>", "><"))
