"""Phrases that many messages share."""

from collections.abc import Sequence


def some(names: Sequence[str], most: int) -> str:
    """Such as `a, b and 3 more`."""
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
