"""Describe a sign that a file may be compiled otherwise than the matrix says, and what would be different then."""

import msgspec

from crosswarp.preprocessor.meanings import Site


class Doubt(msgspec.Struct, frozen=True):
    """One such sign. An edit must be right with and without it; otherwise it is withheld, with this reason."""

    reason: str
    """Completes "the guard is dead, but ..."."""
    sites: tuple[tuple[str, Site], ...] = ()
    """Further meanings that macros may have, by name."""
    any_compiler: bool = False
    """The file's suffix doesn't tell which compiler gets it."""
    any_macro: bool = False
    """Every macro may have been defined as anything, or undefined."""
    stand_ins: frozenset[str] = frozenset()
    """Toolkit headers that may be imitations: they prove neither a macro nor a GPU build."""
