"""Fills in ROCm's releases whose headers can't be had, from the release that AMD's tables say added each name."""

from pathlib import Path

import msgspec

from crosswarp.catalog.names import Name
from crosswarp.versions import Version

PATH = Path(__file__).with_name("names_published.txt")
RELEASES = tuple(Version.parse(release) for release in ("6.0", "6.1", "6.2", "6.3"))
"""The releases that the tables speak of."""


def add_to(facts: list[Name]) -> list[Name]:
    added_in = {}
    for line in PATH.read_text().splitlines():
        if not line.startswith("#"):
            release, name = line.split()
            added_in[name] = Version.parse(release)

    filled = []
    for fact in facts:
        if fact.name in added_in:
            filled.append(fill(fact, added_in[fact.name]))
        else:
            filled.append(fact)
    return filled


def fill(fact: Name, added: Version) -> Name:
    """Add what the table says of the releases that are unknown, unless real headers contradict it."""
    if fact.having[0] < added or any(added <= release <= fact.having[0] for release in fact.lacking):
        return fact
    having = set(fact.having)
    lacking = set(fact.lacking)
    published = [release for release in RELEASES if release not in having | lacking and release < fact.having[-1]]
    for release in published:
        if release < added:
            lacking.add(release)
        else:
            having.add(release)
    return msgspec.structs.replace(
        fact, having=tuple(sorted(having)), lacking=tuple(sorted(lacking)), published=tuple(published)
    )
