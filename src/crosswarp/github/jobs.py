"""A plan as GitHub Actions jobs, and the results that those jobs owe."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence

import msgspec
from msgspec.structs import replace

from crosswarp.errors import UsageError
from crosswarp.matrix.model import AUDIT, BUILD, Matrix, Variant
from crosswarp.pipeline.affected import Impact
from crosswarp.pipeline.plan import task_for
from crosswarp.reports.merge import NO_RESULT, Expected
from crosswarp.results import Result, Status
from crosswarp.storage import storable
from crosswarp.triage.evidence import REPEATS
from crosswarp.triage.model import Need, Report

MOST_JOBS = 256
DEFAULT_RUNNER = ("ubuntu-latest",)


class ActionsJob(msgspec.Struct, frozen=True, kw_only=True, rename="kebab"):
    """An entry of a job matrix: one variant's build job, and the GPU job that may follow it."""

    id: str
    """Tells its artifacts from those of the run's other entries."""
    variant: str
    canary: bool
    runs_on: tuple[str, ...]
    sessions: str
    """As NOXSESSION takes them."""
    gpu_runs_on: tuple[str, ...]
    gpu_sessions: str
    commit: str = ""
    """What to check out, if not the run's own commit."""
    bundle: str = ""
    """The triage file that holds that commit, if the history doesn't."""
    runs: int = 1


def job_matrix(jobs: Sequence[ActionsJob]) -> str:
    if len(jobs) > MOST_JOBS:
        raise UsageError(
            f"this needs {len(jobs)} jobs, and GitHub allows {MOST_JOBS} in a matrix; "
            "split the variants into tiers, and run one --tier at a time"
        )
    return msgspec.json.encode({"include": jobs}).decode()


def plan_jobs(
    variants: Sequence[Variant], impact: Impact, commit: str | None, *, gpu_jobs: bool
) -> tuple[list[ActionsJob], Expected]:
    jobs, results, now = [], [], time.time()
    for variant in variants:
        effect, stranded = impact.variants[variant.name], _stranded(variant, gpu_jobs)
        if steps := effect.steps.keys() - stranded.keys():
            steps |= {BUILD, AUDIT}
            jobs.append(_job(variant, steps))
        for step, required in task_for(variant, variant.step_names, strict=True).steps.items():
            unaffected = step not in steps and step not in effect.steps
            results.append(
                Result(
                    variant=variant.name,
                    step=step,
                    status=Status.NOT_RUN,
                    reason=storable(effect.spared) if unaffected else stranded.get(step, NO_RESULT),
                    unaffected=unaffected,
                    required=required and not unaffected,
                    canary=variant.canary,
                    commit=commit,
                    time=now,
                )
            )
    return jobs, Expected(commit=commit, time=now, results=results, warnings=tuple(map(storable, impact.warnings)))


def trial_jobs(matrix: Matrix, reports: Sequence[Report]) -> list[ActionsJob]:
    """The jobs that bring the results which these reports' trial reverts wait for."""
    bundles = {report.revert.commit: f"{report.id}.bundle" for report in reports if report.revert}
    needs: dict[tuple[str, str], list[Need]] = defaultdict(list)
    for report in reports:
        for need in report.missing if report.revert else ():
            needs[need.commit, need.variant].append(need)
    variants = {variant.name: variant for variant in matrix.variants}
    jobs = []
    for (commit, name), group in needs.items():
        if not (variant := variants.get(name)):
            raise UsageError(f"a stored report waits for {name}, which matrix.yaml lacks; run triage again")
        if steps := {need.step for need in group} - _stranded(variant, gpu_jobs=True).keys():
            runs = REPEATS if any(need.fresh and need.step not in (BUILD, AUDIT) for need in group) else 1
            place = {"id": f"{name}-at-{commit[:12]}", "commit": commit, "bundle": bundles.get(commit, "")}
            jobs.append(replace(_job(variant, steps), runs=runs, **place))
    return jobs


def _gpu_steps(variant: Variant) -> set[str]:
    return {check.name for check in variant.checks if variant.needs_gpu(check)}


def _stranded(variant: Variant, gpu_jobs: bool) -> dict[str, str]:
    """The steps that no runner can take, each with the reason."""
    if not variant.gpu_runs_on:
        return dict.fromkeys(_gpu_steps(variant), "it needs a GPU, and its row has no `gpu-runs-on`")
    reason = "this run, as a fork's, may use no GPU runner; push its commit to a branch here"
    return {} if gpu_jobs else dict.fromkeys(_gpu_steps(variant), reason)


def _job(variant: Variant, steps: Collection[str]) -> ActionsJob:
    on_gpu = _gpu_steps(variant)
    checks = [check for check in variant.checks if check.name in steps]
    # A GPU benchmark is in both jobs: the first builds its baseline.
    first = [BUILD, *(check.name for check in checks if check.bench or check.name not in on_gpu)]
    return ActionsJob(
        id=variant.name,
        variant=variant.name,
        canary=variant.canary,
        runs_on=variant.runs_on or DEFAULT_RUNNER,
        sessions=",".join(f"{step}({variant.name})" for step in first),
        gpu_runs_on=variant.gpu_runs_on or DEFAULT_RUNNER,  # even a job that is skipped must name a runner
        gpu_sessions=",".join(f"{check.name}({variant.name})" for check in checks if check.name in on_gpu),
    )
