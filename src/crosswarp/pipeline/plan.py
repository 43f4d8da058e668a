"""Which steps of which variants were asked for, and which of those must run."""

from collections.abc import Collection, Sequence

import msgspec

from crosswarp.errors import UsageError
from crosswarp.matrix.model import AUDIT, BUILD, Matrix, Variant
from crosswarp.matrix.selection import select
from crosswarp.matrix.shapes import did_you_mean
from crosswarp.settings import in_ci


class Task(msgspec.Struct, frozen=True):
    """One variant's share of a run."""

    variant: Variant
    steps: dict[str, bool]
    """In order, each with whether it is required. The build and its audit always come first."""
    unaffected: dict[str, str] = {}
    """The steps that a change doesn't need, each with the reason."""
    gated: bool = False
    """Whether a `bench` check that does run is required, even one that could have gone without for want of a GPU."""


def task_for(
    variant: Variant, steps: Collection[str], *, named: Collection[str] = (), strict: bool, exporting: bool = False
) -> Task:
    """`named` steps must run. With `strict`, so must all that need no GPU, and those with a GPU runner."""
    required = dict.fromkeys((BUILD, AUDIT), strict)
    for check in variant.checks:
        if check.name in steps:
            expected = not variant.needs_gpu(check) or (bool(variant.gpu_runs_on) and not exporting)
            # An export names a GPU benchmark so as to hold its baseline, which is timed elsewhere.
            elsewhere = exporting and check.bench and variant.needs_gpu(check)
            required[check.name] = (check.name in named and not elsewhere) or (strict and expected)
    return Task(variant, required, gated=strict)


def make_plan(
    matrix: Matrix,
    patterns: Sequence[str] = (),
    tier: str | None = None,
    steps: Sequence[str] = (),
    *,
    exporting: bool = False,
) -> list[Task]:
    variants = select(matrix, patterns, tier)
    known = dict.fromkeys(name for variant in variants for name in variant.step_names)
    for step in steps:
        if step not in known:
            raise UsageError(f"no chosen variant has a step `{step}`; {did_you_mean(step, known)}")
    strict = bool(patterns or tier or steps) or in_ci()
    tasks = []
    for variant in variants:
        if not steps or set(steps) & set(variant.step_names):
            tasks.append(task_for(variant, steps or known, named=steps, strict=strict, exporting=exporting))
        elif variant.name in patterns:
            raise UsageError(f"{variant.name} has no step `{steps[0]}`; it has {', '.join(variant.step_names)}")
    return tasks
