"""Limits that keep huge or pathological input from taking unbounded time or memory.

A file that exceeds a limit is reported and not edited, and the scan continues with the next file.
"""

from crosswarp.errors import BadInput

NESTING = 100
"""How deeply `#if`s, the brackets of a condition, or macros within macros may nest."""
COMPARISONS = 100
"""How many dead version comparisons one condition may have."""
TOKENS = 10_000
"""How many tokens one condition may have once its macros are expanded."""
CASES = 50_000
"""How many BDD operations (see bdd.py) one file may spend on combinations of unknown macros."""
TOO_DEEP = "conditions, macros or includes depend on each other too deeply"
"""The message for input that overflows Python's stack."""


class bounded:
    """Within `with bounded():`, input that is too deep for Python's stack raises BadInput, not RecursionError."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is RecursionError:
            raise BadInput(TOO_DEEP) from None
