"""Turns the timings of a `bench` check into a verdict, by comparing its build with the baseline's."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from crosswarp.bench.revision import NoBaseline, NoComparisonWanted
from crosswarp.bench.timings import Timing
from crosswarp.pipeline.artifacts import Artifacts, installed_files
from crosswarp.pipeline.attempt import Attempt
from crosswarp.pipeline.quiet import use_machine
from crosswarp.pipeline.steps.bench import gate
from crosswarp.pipeline.steps.bench.baselines import Baselines
from crosswarp.pipeline.steps.bench.pairs import Pairs, Stopped
from crosswarp.pipeline.steps.shadowing import job_files
from crosswarp.pipeline.verdicts import StepOutcome
from crosswarp.runtimes.base import Runtime
from crosswarp.runtimes.model import Job, Sandbox
from crosswarp.storage import digest, storable


@dataclass(frozen=True)
class BenchCheck:
    attempt: Attempt
    baselines: Baselines
    runtime: Runtime
    sandbox: Sandbox
    job: Job
    """Runs the benchmarks on the new build."""
    artifacts: Artifacts
    build_key: str | None
    """Cache key of the new build."""

    def compare(self, measured: StepOutcome) -> StepOutcome:
        """`measured` is the outcome of running the benchmarks once, on the new build alone."""
        if self.attempt.task.gated:
            self.attempt.known["required"] = True
        try:
            return measured | self._against_baseline(measured["timings"])
        except NoComparisonWanted as choice:
            return measured | {"reason": str(choice), "excused": True}
        except NoBaseline as error:
            return measured | {"reason": storable(str(error))}
        except Stopped as stop:
            return stop.verdict

    def _against_baseline(self, timings: Sequence[Timing]) -> StepOutcome:
        attempt = self.attempt
        baseline = self.baselines.find(attempt.task.variant, attempt.step, attempt.log)
        content = baseline.artifacts.content()
        attempt.known |= {"baseline": baseline.commit, "key": digest(attempt.known["key"], content)}
        if self.build_key == baseline.key or content == self.artifacts.content():
            return gate.identical(timings, baseline)
        try:
            build_files = installed_files(baseline.artifacts, attempt.folder / "baseline")
        except ValueError as error:
            raise NoBaseline(f"the baseline's {error}") from None
        old = job_files(attempt.context.snapshot, attempt.step, build_files, self.sandbox.environment, attempt.log)
        with use_machine(attempt.log, alone=True):
            started = time.monotonic()
            pairs = Pairs(attempt, self.runtime, self.sandbox, self.job, old)
            try:
                return gate.gate(attempt.step, pairs, timings, baseline, attempt.log)
            finally:
                attempt.known["seconds"] += time.monotonic() - started
