"""How a change may affect one variant's build. It is apart from impact.py, which is slow to load."""

from typing import NamedTuple


class EditReach(NamedTuple):
    """The part of a change to one file that may affect a build."""

    lines: tuple[int, ...]
    """The changed lines that the build may compile, by their numbers in the new file."""
    doubt: str | None = None
    """Why it counts as affected, if no compiled token is known to have changed."""
