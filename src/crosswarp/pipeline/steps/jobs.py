"""Runs a step's command in its runtime."""

import time
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from crosswarp.pipeline.attempt import Attempt
from crosswarp.pipeline.outcome import StepOutcome
from crosswarp.pipeline.quiet import use_machine
from crosswarp.pipeline.steps.judging import judge
from crosswarp.runtimes.model import Job
from crosswarp.runtimes.variables import variant_variables


def make_job(attempt: Attempt, files: Mapping[str, Path]) -> Job:
    """Describe the step's command, with its variables and limits, on these files."""
    step = attempt.step
    gpu = None
    if attempt.variant.needs_gpu(step):
        gpu = attempt.variant.backend
    return Job(
        command=step.run,
        files=files,
        variables=variant_variables(attempt.variant) | attempt.forwarded_variables,
        timeout=step.timeout,
        memory=step.memory,
        network=step.network,
        gpu=gpu,
    )


def with_cores(job: Job, cores: int) -> Job:
    """Tell the build tools how many compilers to run at once, unless the job already sets these variables."""
    defaults = {"MAX_JOBS": str(cores), "CMAKE_BUILD_PARALLEL_LEVEL": str(cores)}
    return replace(job, variables={**defaults, **job.variables})


def run_job(attempt: Attempt, job: Job, *, alone: bool = False) -> StepOutcome:
    """Wait for the job's share of the machine, run it, and judge how it ended."""
    assert attempt.sandbox
    context = attempt.context
    job = replace(job, copy_out={**job.copy_out, "evidence": attempt.evidence})
    with context.machine.share(job.memory, bool(job.gpu)) as cores, use_machine(attempt.log, alone=alone):
        started = time.monotonic()
        ending = attempt.runtime.run(attempt.sandbox, with_cores(job, cores), attempt.log)
    attempt.seconds = time.monotonic() - started
    # Close the log before it is read, which flushes its last lines. After a successful benchmark it stays open, because
    # the comparison with the baseline writes to it too.
    if ending.code or not attempt.step.bench:
        attempt.log.close()
    return judge(attempt.step, ending, attempt.log, attempt.evidence, context.snapshot)
