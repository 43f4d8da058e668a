"""What `guards`, `lint` and `audit` report."""

import msgspec


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    path: str
    line: int | None
    """None for a finding in a binary."""
    kind: str
    rule: str
    message: str
    source: str = ""
    suggestion: str | None = None
