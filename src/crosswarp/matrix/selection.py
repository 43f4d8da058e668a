"""Picks variants by name and by tier. A tier is a named group of rows in matrix.yaml, such as `nightly`."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from crosswarp.backends import cpu_backends, gpu_backends
from crosswarp.errors import UsageError
from crosswarp.matrix.model import Matrix, Variant
from crosswarp.matrix.pairs import find_pair_variant, is_pair
from crosswarp.matrix.shapes import did_you_mean
from crosswarp.matrix.suggestions import suggested_row


def select(matrix: Matrix, patterns: Sequence[str] = (), tier: str | None = None) -> list[Variant]:
    """List the variants that are in the tier and match any of the globs, in the order of matrix.yaml.

    A tier or a glob that matches nothing is an error, because a typo would otherwise run nothing and report success.
    If `--row` has added variants, the choice is among those alone. A pair of the sweep is chosen by its exact name.
    """
    listed = {variant.name for variant in matrix.variants}
    pair_names = [pattern for pattern in patterns if is_pair(pattern) and pattern not in listed]
    pairs = [_pair_variant(matrix, name) for name in dict.fromkeys(pair_names)]
    globs = [pattern for pattern in patterns if pattern not in pair_names]
    if pairs and not globs:
        return pairs
    return _select_rows(matrix, globs, tier) + pairs


def _pair_variant(matrix: Matrix, name: str) -> Variant:
    variant = find_pair_variant(matrix, name)
    if not variant:
        raise UsageError(f"`{name}` is not a supported pair; `crosswarp plan --sweep` lists them")
    return variant


def _select_rows(matrix: Matrix, patterns: Sequence[str], tier: str | None) -> list[Variant]:
    variants = [variant for variant in matrix.variants if variant.is_extra] or list(matrix.variants)
    if not variants:
        raise UsageError(f"{matrix.path} has no `variants`; {_how_to_add_one(matrix)}")
    if tier is not None:
        variants = _in_tier(variants, tier)
    if not patterns:
        return variants

    names = [variant.name for variant in variants]
    chosen_names: set[str] = set()
    for pattern in patterns:
        matches = [name for name in names if fnmatchcase(name, pattern)]
        if not matches:
            tier_phrase = f" in the tier `{tier}`" if tier else ""
            raise UsageError(f"no variant{tier_phrase} matches `{pattern}`; {did_you_mean(pattern, names)}")
        chosen_names.update(matches)
    return [variant for variant in variants if variant.name in chosen_names]


def _how_to_add_one(matrix: Matrix) -> str:
    for backend in [*gpu_backends(), *cpu_backends()]:
        row = suggested_row(matrix, backend, None)
        if row:
            return f"add one, like `variants: [{row}]`"
    return "add one"


def _in_tier(variants: list[Variant], tier: str) -> list[Variant]:
    members = [variant for variant in variants if tier in variant.tiers]
    if members:
        return members
    tiers: list[str] = []
    for variant in variants:
        tiers += variant.tiers
    raise UsageError(f"no variant is in the tier `{tier}`; {did_you_mean(tier, dict.fromkeys(tiers))}")
