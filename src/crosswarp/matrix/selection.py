"""Picks variants by name and by tier."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from crosswarp.errors import UsageError
from crosswarp.matrix.model import Matrix, Variant
from crosswarp.matrix.shapes import did_you_mean


def select(matrix: Matrix, patterns: Sequence[str] = (), tier: str | None = None) -> list[Variant]:
    variants = list(matrix.variants)
    if not variants:
        raise UsageError(f"{matrix.path} has no `variants`; add one, like `variants: [{{cuda: 12.4}}]`")
    if tier is not None:
        tiers = dict.fromkeys(name for variant in variants for name in variant.tiers)
        if tier not in tiers:
            raise UsageError(f"no variant is in the tier `{tier}`; {did_you_mean(tier, tiers)}")
        variants = [variant for variant in variants if tier in variant.tiers]
    chosen: set[str] = set()
    names = [variant.name for variant in variants]
    for pattern in patterns:
        if not (matches := [name for name in names if fnmatchcase(name, pattern)]):
            within = f" in the tier `{tier}`" if tier else ""
            raise UsageError(f"no variant{within} matches `{pattern}`; {did_you_mean(pattern, names)}")
        chosen.update(matches)
    return [variant for variant in variants if variant.name in chosen or not patterns]
