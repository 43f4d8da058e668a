"""Limits on the input that we read. A file past a limit is reported and left alone, and the scan goes on."""

from crosswarp.errors import BadInput

NESTING = 100
"""How deeply `#if`s, the brackets of a condition, or macros within macros may nest."""
COMPARISONS = 100
"""How many version comparisons of one condition may get a verdict."""
TOKENS = 10_000
"""How many tokens one condition may have once its macros are expanded."""
CASES = 50_000
"""How many steps one file may spend on combinations of unknown macros."""
TOO_DEEP = "conditions, macros or includes depend on each other too deeply"
"""The message for input that overflows Python's stack."""


class bounded:
    """Within `with bounded():`, input that is too deep for Python's stack raises BadInput, not RecursionError."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is RecursionError:
            raise BadInput(TOO_DEEP) from None
