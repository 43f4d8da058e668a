"""A prompt, or one command, inside a variant."""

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
    wanted: RuntimeName | None,
    command: str | None,
    observer: Observer,
) -> tuple[Sandbox, Job]:
    """A scratch copy of the whole project, with the packages of the build and of `requires.checks`."""
    choice = choose(variant, wanted)
    if not choice.runtime:
        raise UnavailableError(choice.obstacle)
    runtime = runtimes[choice.runtime]
    device = None
    git = bool(variant.build and variant.build.git)
    with Log(runtimes.scratch / "log") as log:
        observer.started(variant.name, "shell", log)
        runtime.prepare(variant, Step(name=BUILD, run=""), log)
        if variant.version:
            with suppress(UnavailableError):
                device = usable_device(runtime, variant, log)
        step = Step(name="shell", run=command or workspace.PROMPT, gpu=bool(device), git=git)
        sandbox = runtime.prepare(variant, step, log)
    variables = {"TERM": os.environ.get("TERM", "dumb"), "MAX_JOBS": str(Machine(1).jobs), **variant_variables(variant)}
    return sandbox, Job(
        command=step.run,
        files=Snapshot(matrix.root, runtimes.scratch / "sources", [step]).files(step),
        variables=variables,
        network=True,
        gpu=variant.backend if device else None,
    )
