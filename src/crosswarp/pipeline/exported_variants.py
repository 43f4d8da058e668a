"""Chooses the variants to run when `--from` names an export and the user has selected no variant."""

from collections.abc import Sequence
from pathlib import Path

from crosswarp.matrix.model import Matrix
from crosswarp.pipeline.export import exported_names


def exported_variants(matrix: Matrix, export: Path, steps: Sequence[str]) -> list[str]:
    """Name the variants in an export. If `steps` are given, leave out the variants that have none of them."""
    names = list(exported_names(export))
    if not steps:
        return names
    # The user did not name these variants, so one that lacks the step is no mistake.
    without_steps = {variant.name for variant in matrix.variants if set(steps).isdisjoint(variant.step_names)}
    with_steps = [name for name in names if name not in without_steps]
    if not with_steps:
        return names  # `make_plan` then reports that no variant has the step
    return with_steps
