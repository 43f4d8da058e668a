"""Define `Doubt`: evidence that a file may be compiled differently from what the matrix says.

An example is a build script that passes `-DCUDA_VERSION=...`. guards/evidence/ finds the doubts.
"""

import msgspec

from crosswarp.preprocessor.meanings import Site


class Doubt(msgspec.Struct, frozen=True):
    """One piece of evidence, and what it would change. An edit must be correct whether or not the doubt is true."""

    reason: str
    """The evidence in words. The finding says why the guard is dead, then "but", and then this text."""
    sites: tuple[tuple[str, Site], ...] = ()
    """Extra definitions that may be in effect, as pairs of a macro's name and its `#define` or `#undef`."""
    any_compiler: bool = False
    """True if any compiler may compile the file, whatever its suffix."""
    any_macro: bool = False
    """True if every macro may have been defined as anything, or undefined."""
    stand_ins: frozenset[str] = frozenset()
    """Toolkit headers that may be replaced by stubs. Including one then proves neither its macros nor a GPU build."""
