"""What a macro may stand for, and tables of such meanings by where each holds.

After `#ifdef __CUDACC__`, `#define WIDTH 32`, `#endif`, the table for WIDTH has the definition `32` in nvcc's passes.
Elsewhere it has UNKNOWN or UNDEFINED, depending on whether the user's build defines it.
"""

from enum import Enum, auto
from typing import NamedTuple

from crosswarp.preprocessor.bdd import NEVER, Truth
from crosswarp.preprocessor.expansion import Definition
from crosswarp.preprocessor.toolchain_macros import Macro


class Special(Enum):
    """The meanings that have no definition to read."""

    UNDEFINED = auto()
    UNKNOWN = auto()
    """Defined, as anything."""


Meaning = Macro | Definition | Special
"""The toolchain's own value, a `#define`, or neither."""
MacroCases = dict[Meaning, Truth]
"""Each meaning of one macro, and where it holds. No two hold at once."""


class Site(NamedTuple):
    """A `#define` or `#undef` of a macro."""

    path: str
    line: int
    where: int
    """The configurations in which its own file may compile it."""
    meaning: Meaning


class Wanted(NamedTuple):
    """What we ask includes to provide: a macro that the project defines, or any of some toolkit headers."""

    name: str = ""
    headers: tuple[str, ...] = ()


def overlay(cases: MacroCases, where: Truth, others: MacroCases) -> MacroCases:
    """Make a table that is `others` where `where` holds, and `cases` elsewhere."""
    if not where:
        return cases
    elsewhere = ~where
    merged = {}
    for meaning, when in cases.items():
        kept = when & elsewhere
        if kept:
            merged[meaning] = kept
    for meaning, when in others.items():
        taken = when & where
        if taken:
            merged[meaning] = merged.get(meaning, NEVER) | taken
    return merged


def is_defined(cases: MacroCases) -> Truth:
    """Tell where a macro is defined."""
    return ~cases.get(Special.UNDEFINED, NEVER)
