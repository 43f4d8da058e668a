"""Tells in which release a name came or went. That is known only where there are facts about the one before it too."""

from bisect import bisect_left
from itertools import pairwise

from crosswarp.backends import BACKENDS, Backend, facts
from crosswarp.catalog import names
from crosswarp.catalog.names import Name, Product
from crosswarp.versions import Version

BACKEND_OF: dict[Product, Backend] = {product: BACKENDS[product] for product in Product if product in BACKENDS}


def label(product: Product) -> str:
    """Name a product in a message."""
    if product is Product.TORCH:
        return "torch"
    return BACKEND_OF[product].label


def added_in(name: Name) -> Version | None:
    for older, newer in _neighbours(name.product):
        if older in name.lacking and name.having[:1] == (newer,):
            return newer
    return None


def removed_in(name: Name) -> Version | None:
    for older, newer in _neighbours(name.product):
        if name.having[-1:] == (older,) and newer in name.lacking:
            return newer
    return None


def not_vouched_for(name: Name) -> tuple[Version, ...]:
    """List the releases with no fact about a name that lie next to one which lacks it, and so may lack it too."""
    known = sorted([*name.having, *name.lacking])
    found = []
    for release in names.releases(name.product):
        position = bisect_left(known, release)
        nearest = known[max(position - 1, 0) : position + 1]
        if release not in known and any(each in name.lacking for each in nearest):
            found.append(release)
    return tuple(found)


def _neighbours(product: Product) -> list[tuple[Version, Version]]:
    if product is Product.TORCH:
        return list(pairwise(facts.torch_releases()))
    return list(pairwise(facts.releases(BACKEND_OF[product])))
