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
    """Make a task of the build, its audit and the checks among `steps`.

    Checks that were `named` are required. With `strict`, so is every step that this machine is expected to run.
    """
    required = {BUILD: strict, AUDIT: strict}
    for check in variant.checks:
        if check.name not in steps:
            continue
        is_named = check.name in named
        if not variant.needs_gpu(check):
            required[check.name] = is_named or strict
        elif exporting:
            # GPU checks are left to the machine that takes the export. A benchmark is named only to get its baseline.
            required[check.name] = is_named and not check.bench
        else:
            required[check.name] = is_named or (strict and bool(variant.gpu_runs_on))
    return Task(variant, required, gated=strict)


def make_plan(
    matrix: Matrix,
    patterns: Sequence[str] = (),
    tier: str | None = None,
    steps: Sequence[str] = (),
    *,
    exporting: bool = False,
) -> list[Task]:
    """Make a task for each variant that the command line asks for. With no `steps`, it has them all."""
    variants = select(matrix, patterns, tier)
    known: dict[str, None] = {}  # a set that keeps its order
    for variant in variants:
        known |= dict.fromkeys(variant.step_names)
    for step in steps:
        if step not in known:
            raise UsageError(f"no chosen variant has a step `{step}`; {did_you_mean(step, known)}")

    # A plain `run` on a developer's machine does what it can. Anything that was asked for, and all in CI, must run.
    strict = bool(patterns or tier or steps) or in_ci()
    wanted = set(steps or known)
    tasks = []
    for variant in variants:
        if wanted.intersection(variant.step_names):
            tasks.append(task_for(variant, wanted, named=steps, strict=strict, exporting=exporting))
        elif variant.name in patterns:
            raise UsageError(f"{variant.name} has no step `{steps[0]}`; it has {', '.join(variant.step_names)}")
    return tasks
