"""The tasks of `crosswarp bench`."""

from collections.abc import Sequence

from msgspec.structs import replace

from crosswarp.errors import UsageError
from crosswarp.matrix.model import Matrix, Step, Variant
from crosswarp.matrix.selection import select
from crosswarp.matrix.shapes import did_you_mean
from crosswarp.pipeline.context import Options
from crosswarp.pipeline.devices import no_gpu
from crosswarp.pipeline.plan import Task, task_for
from crosswarp.results import Result, Status
from crosswarp.runtimes.choice import choose, may_have_gpu


def bench_plan(
    matrix: Matrix,
    patterns: Sequence[str],
    tier: str | None,
    steps: Sequence[str],
    options: Options,
    *,
    threshold: float | None = None,
    budget: float | None = None,
) -> tuple[list[Task], list[Result]]:
    """Make a task for each variant with a `bench` check to run. `threshold` and `budget` replace the checks' own.

    The checks that plainly can't run here come back as results, so that nothing is built for them.
    """
    variants = select(matrix, patterns, tier)
    wanted_names = _wanted_checks(variants, steps)
    tasks = []
    skipped_results = []
    for variant in variants:
        checks = []
        for check in variant.checks:
            if not check.bench or check.name not in wanted_names:
                continue
            if variant.needs_gpu(check) and _lacks_gpu(variant, options):
                skipped_results.append(_without_gpu(variant, check, required=bool(patterns)))
            else:
                checks.append(replace(check, threshold=threshold or check.threshold, budget=budget or check.budget))
        if not checks:
            continue
        names = [check.name for check in checks]
        # If the user selected variants by name, their checks are required, even those that need a GPU.
        named = names if patterns else []
        task = task_for(replace(variant, checks=tuple(checks)), names, named=named, strict=bool(patterns or tier))
        tasks.append(replace(task, requires_bench_verdict=True))
    return tasks, skipped_results


def _wanted_checks(variants: Sequence[Variant], steps: Sequence[str]) -> Sequence[str]:
    """Check the names that `--step` gave. With none, every `bench` check is wanted."""
    known_names: list[str] = []
    for variant in variants:
        known_names += [check.name for check in variant.checks if check.bench and check.name not in known_names]
    if not known_names:
        example = 'perf: {bench: pytest benchmarks --benchmark-json "$CROSSWARP_BENCH_JSON"}'
        raise UsageError(f"no chosen variant has a `bench` check; add one under `checks`, like {example}")
    for name in steps:
        if name not in known_names:
            raise UsageError(f"no chosen variant has a `bench` check `{name}`; {did_you_mean(name, known_names)}")
    return steps or known_names


def _without_gpu(variant: Variant, check: Step, *, required: bool) -> Result:
    return Result(
        variant=variant.name,
        step=check.name,
        status=Status.NOT_RUN,
        reason=no_gpu(variant),
        required=required,
        canary=variant.canary,
    )


def _lacks_gpu(variant: Variant, options: Options) -> bool:
    runtime = choose(variant, options.runtime, prebuilt=bool(options.prebuilt)).runtime
    # With no runtime at all, the missing GPU isn't the problem: the build step reports the real one.
    return runtime is not None and not may_have_gpu(variant.backend, runtime)
