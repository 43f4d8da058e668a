"""A version test in any language, as a tree of `and`, `or` and `not` over comparisons.

Python's `slow or torch.__version__ < "2.1"` is an OR with two leaves. We know nothing about the first. The second has
torch's versions as its axis, and says on which of them it is true. The rules then need no knowledge of the language.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from crosswarp.preprocessor import NEVER, Axis, Space, Term, Truth

# The connectives are spelled as the preprocessor's terms spell them.
AND = "&&"
OR = "||"
NOT = "!"
LEAF = ""

OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
EQUALITIES = ("==", "!=")

# A macro's value is the sum of the major, the minor and the patch, each times a weight.
_MAJOR_ALONE = (1, 0, 0)
_MINOR_ALONE = (0, 1, 0)


class Syntax(Struct, frozen=True):
    """How a language spells a condition, for writing suggestions."""

    and_word: str
    or_word: str
    not_prefix: str
    """With the space that follows it, if any."""
    comparisons: dict[str, str] = {}
    """The comparisons that it doesn't spell as C does."""


C_SYNTAX = Syntax("&&", "||", "!")


class PartComparison(Struct, frozen=True):
    """A comparison of just the major or just the minor with a number, such as `HIP_VERSION_MINOR >= 2`."""

    name: str
    is_minor: bool
    op: str
    number: int


class PlacedTerm(Struct, frozen=True):
    """A piece of C++ as the preprocessor would evaluate it, and its offset in the file."""

    term: Term
    offset: int


class Formula(Struct, frozen=True):
    """A node of the tree. The fields from `axis` on are only for a leaf that compares a version."""

    text: str
    op: str = LEAF
    args: tuple["Formula", ...] = ()

    axis: Axis | None = None
    """The versions that it compares: those of a toolkit or of torch, or the archs."""
    truth: Truth = NEVER
    """The configurations where it is true."""
    home: Truth = NEVER
    """The configurations that have such a version. For a CUDA version, those are the CUDA builds."""
    elsewhere: Truth = NEVER
    """The other configurations where it still has an answer, as where CMake takes an unset version for 0."""
    presence: str | None = None
    """A test that is true in `home` and false in `elsewhere`, such as `DEFINED CUDA_VERSION`."""
    part: PartComparison | None = None
    cpp: PlacedTerm | None = None
    """Set if the leaf is C++."""
    as_versions: str | None = None
    """Set if the leaf orders versions as strings. It is the same test, written to compare them as versions."""

    @property
    def compares_minor(self) -> bool:
        """Whether this is a leaf that compares a minor number alone."""
        return self.part is not None and self.part.is_minor

    def leaves(self) -> Iterator["Formula"]:
        """Yield the leaves, from left to right."""
        if not self.args:
            yield self
        for arg in self.args:
            yield from arg.leaves()


class VersionTest(Struct, frozen=True, kw_only=True, eq=False):
    """A version test that a reader found outside the preprocessor's directives."""

    formula: Formula
    line: int
    source: str
    syntax: Syntax
    space: Space
    """The space that the formula's configurations belong to."""
    may_be_dead: bool
    """False for a test that is meant to have one answer, such as one that stops the build on an old version."""


def mirrored(op: str) -> str:
    """Return the comparison that means the same with its sides swapped, such as `>=` for `<=`."""
    return op.translate(str.maketrans("<>", "><"))


def part_comparison(term: Term) -> PartComparison | None:
    """Describe a preprocessor term that does nothing but compare a major or a minor with a number."""
    while term.op == "()":
        term = term.args[0]
    atom = term.atom
    if term.args or atom is None or len(atom.versions) != 1 or len(atom.comparisons) != 1:
        return None
    (macro,) = atom.versions.values()
    if macro.weights not in (_MAJOR_ALONE, _MINOR_ALONE):
        return None
    (comparison,) = atom.comparisons
    return PartComparison(macro.name, macro.is_part, comparison.op, comparison.number)
