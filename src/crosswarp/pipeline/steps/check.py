"""A check: runs the user's tests with the build's wheels installed."""

from crosswarp.pipeline.artifacts import BadWheelError
from crosswarp.pipeline.attempt import Attempt
from crosswarp.pipeline.devices import usable_device
from crosswarp.pipeline.keys import StepKey
from crosswarp.pipeline.outcome import StepOutcome, failed
from crosswarp.pipeline.steps.jobs import make_job, run_job
from crosswarp.pipeline.steps.kind import StepKind
from crosswarp.pipeline.steps.shadowing import files_with_build
from crosswarp.runtimes.model import Job
from crosswarp.runtimes.watching import with_test_reports


class CheckKind(StepKind):
    judged_by = ("crosswarp.test_results", "crosswarp.inside")

    def prepare(self, attempt: Attempt) -> None:
        # Look for the GPU first, to avoid installing a large GPU environment on a machine that can't use it.
        device = None
        if attempt.variant.needs_gpu(attempt.step):
            device = usable_device(attempt.runtime, attempt.variant, attempt.log)
        attempt.prepare_environment()
        attempt.device = device

    def key(self, attempt: Attempt) -> StepKey | None:
        key = super().key(attempt)
        assert key
        # The group's name is printed for a cache miss: "the build changed".
        key.add_part("the build", attempt.artifacts.content())
        key.add_part("the GPU", attempt.device)
        return key

    def run(self, attempt: Attempt) -> StepOutcome:
        try:
            files = files_with_build(attempt, attempt.artifacts, attempt.folder / "site")
        except BadWheelError as error:
            return failed("bad-artifact", str(error))
        return self.run_on_build(attempt, make_job(attempt, files))

    def run_on_build(self, attempt: Attempt, job: Job) -> StepOutcome:
        """Run the check's job, which has the build's files in it."""
        return run_job(attempt, with_test_reports(job), alone=self.runs_alone)
