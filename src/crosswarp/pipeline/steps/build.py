"""The build: runs the project's command, and keeps what it leaves in $CROSSWARP_OUT."""

from msgspec.structs import replace

from crosswarp.pipeline.artifacts import Artifacts
from crosswarp.pipeline.attempt import Attempt
from crosswarp.pipeline.outcome import StepOutcome, failed
from crosswarp.pipeline.steps.jobs import make_job, run_job
from crosswarp.pipeline.steps.kind import StepKind
from crosswarp.runtimes.compiler_cache import with_compiler_cache


class BuildKind(StepKind):
    needs_build = False

    def run(self, attempt: Attempt) -> StepOutcome:
        assert attempt.environment
        job = make_job(attempt, attempt.context.snapshot.files(attempt.step))
        job = replace(job, copy_out={"out": attempt.out})
        # A step that bypasses the step cache (`fresh`) bypasses the compiler cache too.
        if attempt.step.compiler_cache and attempt.name not in attempt.context.options.fresh:
            job = with_compiler_cache(job, attempt.environment)
        return run_job(attempt, job)

    def collect(self, attempt: Attempt, outcome: StepOutcome) -> StepOutcome:
        try:
            artifacts = Artifacts.read(attempt.out)
        except ValueError as error:
            return failed("bad-artifact", str(error))
        if not artifacts.digests:
            hint = 'Have it write there, as in: pip wheel . -w "$CROSSWARP_OUT"'
            return failed("no-artifact", "the build left nothing in $CROSSWARP_OUT", hint)
        attempt.output_artifacts = artifacts
        return outcome
