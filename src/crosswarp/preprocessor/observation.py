"""Define `Observation`: what a build's record shows of the macros and headers that some compiles really had."""

import msgspec

from crosswarp.matrix.model import Variant


class Observation(msgspec.Struct, frozen=True):
    """It takes the place of the matrix's `defines`. A macro that it says nothing about may be anything."""

    variant: Variant
    defined: tuple[tuple[str, str, int], ...]
    """Each macro of the command lines, with its value and the configurations that get it."""
    untouched: frozenset[str]
    """Macros that only the compiler, the command line and the project's own files can have set."""
    unseen: frozenset[str]
    """Macros that something we can't read may have set, such as a generated header."""
    may_read: frozenset[str]
    """The project's files that some of the compiles opened."""
    always_read: frozenset[str]
    """Those that all of them opened."""
