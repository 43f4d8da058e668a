"""Chooses the variants of a run that takes its builds from an export, and names no variant itself."""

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
    lacking = {variant.name for variant in matrix.variants if set(steps).isdisjoint(variant.step_names)}
    having = [name for name in names if name not in lacking]
    if not having:
        return names  # so that the plan says that no variant has the step
    return having
