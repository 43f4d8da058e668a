"""The tasks of `crosswarp bench`."""

from collections.abc import Sequence

from msgspec.structs import replace

from crosswarp.errors import UsageError
from crosswarp.matrix.model import Matrix, Variant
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
    **overrides: float | None,
) -> tuple[list[Task], list[Result]]:
    """The tasks, and results for the checks that plainly can't run here, so that nothing is built for those."""
    variants = select(matrix, patterns, tier)
    known = dict.fromkeys(check.name for variant in variants for check in variant.checks if check.bench)
    if not known:
        example = 'perf: {bench: pytest benchmarks --benchmark-json "$CROSSWARP_BENCH_JSON"}'
        raise UsageError(f"no chosen variant has a `bench` check; add one under `checks`, like {example}")
    for name in steps:
        if name not in known:
            raise UsageError(f"no chosen variant has a `bench` check `{name}`; {did_you_mean(name, known)}")
    settings = {key: value for key, value in overrides.items() if value is not None}
    tasks, left_out = [], []
    for variant in variants:
        checks = []
        for check in variant.checks:
            if not check.bench or check.name not in (steps or known):
                continue
            if variant.needs_gpu(check) and _lacks_gpu(variant, options):
                skipped = Result(variant=variant.name, step=check.name, status=Status.NOT_RUN, reason=no_gpu(variant))
                left_out.append(replace(skipped, required=bool(patterns), canary=variant.canary))
            else:
                checks.append(replace(check, **settings))
        if names := [check.name for check in checks]:
            chosen = replace(variant, checks=tuple(checks))
            task = task_for(chosen, names, named=names if patterns else (), strict=bool(patterns or tier))
            tasks.append(replace(task, gated=True))
    return tasks, left_out


def _lacks_gpu(variant: Variant, options: Options) -> bool:
    runtime = choose(variant, options.runtime, prebuilt=bool(options.prebuilt)).runtime
    return runtime is not None and not may_have_gpu(variant.backend, runtime)
