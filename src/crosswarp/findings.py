"""What `guards`, `lint` and `audit` report."""

from enum import StrEnum

import msgspec


class Kind(StrEnum):
    """The kinds that `guards` reports. Other commands have their own."""

    WRONG = "wrong"
    """The guard has a mistake."""
    DEAD = "dead"
    """The guard has the same answer in every supported configuration, and can be removed."""
    KEPT = "kept"
    """The guard would be dead, but some other build needs it."""
    UNTESTED = "untested"
    """No variant compiles the branch."""
    UNREADABLE = "unreadable"


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    path: str
    line: int | None
    """None for a finding in a binary."""
    kind: str
    """One of `Kind`, or `hazard`, `note` or `unchecked`."""
    rule: str
    message: str
    source: str = ""
    """The text of the source line."""
    suggestion: str | None = None
    fixable: bool = False
    """Whether `--fix` applies the suggestion."""
    frees: int = 0
    """How many lines the fix removes."""

    @property
    def is_note(self) -> bool:
        """Whether it asks for no change, and so fails no run."""
        return self.kind in (Kind.KEPT, Kind.UNTESTED, "note", "unchecked")
