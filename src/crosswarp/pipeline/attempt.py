"""One step of one variant: its log, its place in the cache, and the result that it ends in."""

import os
import shlex
import tempfile
import time
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from crosswarp.matrix.model import AUDIT, BUILD, Step
from crosswarp.pipeline.artifacts import Artifacts
from crosswarp.pipeline.context import Context
from crosswarp.pipeline.plan import Task
from crosswarp.pipeline.verdicts import StepOutcome
from crosswarp.results import FORMAT, Result, Status
from crosswarp.runtimes.log import Log
from crosswarp.storage import digest

_REUSED = ("status", "seconds", "findings", "tests", "metrics")
_JUDGING = 2
"""Part of every key. Raise it when a step that used to pass may now not, so that older passes are not reused."""


class Attempt:
    def __init__(self, context: Context, task: Task, name: str, step: Step) -> None:
        """For the audit, `step` is the build."""
        self.context = context
        self.task = task
        self.name = name
        self.step = step
        self.folder = Path(tempfile.mkdtemp(dir=context.runtimes.scratch))
        self.out = self.folder / "out"
        self.passed_on = {name: os.environ[name] for name in step.pass_env if name in os.environ}
        self.log = Log(self.folder / "log", self.passed_on)
        self.known: dict[str, Any] = {"required": task.steps[name]}
        """Fields of the result that hold however the step ends."""
        self.artifacts: Artifacts | None = None

    def reuse(self, *inputs: object) -> StepOutcome | None:
        """Keys the step by all that it depends on, and looks for an earlier pass."""
        passed_on = {name: os.fsencode(value) for name, value in self.passed_on.items()}
        key = self.known["key"] = digest(FORMAT, _JUDGING, self.name, self.step, passed_on, inputs)
        if self.name in self.context.options.fresh or self.step.bench:
            return None
        if not (earlier := self.context.cache.get(key, self.log.path, self.out)):
            return None
        return {"cached": True, **{name: value for name, value in asdict(earlier).items() if name in _REUSED}}

    def finish(self, verdict: StepOutcome) -> Result:
        self.log.close()
        context, variant = self.context, self.task.variant
        assert variant.build
        matrix_file = context.matrix.path.name if context.matrix.path else ""
        result = Result(
            variant=variant.name,
            step=self.name,
            canary=variant.canary,
            commit=context.snapshot.commit,
            dirty=any(context.snapshot.is_dirty(seen, matrix_file) for seen in (variant.build, self.step)),
            time=time.time(),
            repeat=self._repeat(),
            **(self.known | verdict),
        )
        if result.key and not result.cached and not self.step.bench:
            if result.status is Status.PASSED:
                context.cache.put(result, self.log.path, self.artifacts)
            else:
                context.cache.forget(result.key)  # an earlier pass no longer speaks for these inputs
        result = context.store.save(result, self.log.path)
        context.observer.finished(result)
        return result

    def _repeat(self) -> str:
        options = self.context.options
        command = ["run"]
        if self.step.bench and options.against_from:
            command = ["bench", "--against-from", str(options.against_from)]
        elif self.known.get("baseline") and (options.against or not options.prebuilt):
            command = ["bench", "--against", self.known["baseline"]]
        step = BUILD if self.name == AUDIT else self.name
        return shlex.join(["crosswarp", *command, "-v", self.task.variant.name, "--step", step, *options.flags])
