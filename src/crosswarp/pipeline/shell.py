"""Prepares `crosswarp shell`: an interactive prompt, or one command, in a variant's environment."""

import os
from contextlib import suppress

from crosswarp.errors import UnavailableError
from crosswarp.matrix.model import BUILD, Matrix, Step, Variant
from crosswarp.pipeline.context import Observer
from crosswarp.pipeline.devices import usable_device
from crosswarp.pipeline.machine import Machine
from crosswarp.runtimes import workspace
from crosswarp.runtimes.choice import choose
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import Job, RuntimeName, Sandbox
from crosswarp.runtimes.pool import Runtimes
from crosswarp.runtimes.variables import variant_variables
from crosswarp.sources.snapshot import Snapshot


def prepare_shell(
    matrix: Matrix,
    variant: Variant,
    runtimes: Runtimes,
    requested_runtime: RuntimeName | None,
    command: str | None,
    observer: Observer,
) -> tuple[Sandbox, Job]:
    """Install the variant's environment, and describe a job that runs `command` in it, or else opens a prompt.

    The job has a scratch copy of the whole project, and the packages of the build and of `requires.checks`.
    """
    choice = choose(variant, requested_runtime)
    if not choice.runtime:
        raise UnavailableError(choice.obstacle)
    runtime = runtimes[choice.runtime]

    with Log(runtimes.scratch / "log") as log:
        observer.started(variant.name, "shell", log)
        # Prepare a dummy build step first, because only that checks the compiler's version.
        runtime.prepare(variant, Step(name=BUILD, run=""), log)
        gpu = None
        if variant.backend.is_gpu:
            with suppress(UnavailableError):  # a shell is of use without a GPU too
                usable_device(runtime, variant, log)
                gpu = variant.backend
        has_git = variant.build is not None and variant.build.git
        step = Step(name="shell", run=command or workspace.PROMPT, gpu=bool(gpu), git=has_git)
        sandbox = runtime.prepare(variant, step, log)

    snapshot = Snapshot(matrix.root, runtimes.scratch / "sources", [step])
    variables = {
        "TERM": os.environ.get("TERM", "dumb"),
        "MAX_JOBS": str(Machine(variant_count=1).jobs),
        **variant_variables(variant),
    }
    return sandbox, Job(command=step.run, files=snapshot.files(step), variables=variables, network=True, gpu=gpu)
