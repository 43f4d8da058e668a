"""The build: runs the project's command, and keeps what it leaves in $CROSSWARP_OUT, with a record of what it did."""

from msgspec.structs import replace

from crosswarp.pipeline.artifacts import Artifacts
from crosswarp.pipeline.attempt import Attempt
from crosswarp.pipeline.keys import StepKey
from crosswarp.pipeline.outcome import StepOutcome, failed
from crosswarp.pipeline.steps.jobs import make_job, run_job
from crosswarp.pipeline.steps.kind import StepKind
from crosswarp.records.model import settings_hash
from crosswarp.results import Status


class BuildKind(StepKind):
    needs_build = False
    judged_by = ("crosswarp.records", "crosswarp.inside.building")

    def key(self, attempt: Attempt) -> StepKey | None:
        key = super().key(attempt)
        assert key
        # The record names these settings, and `libraries` says whether the build must compile GPU code.
        key.add_part_hash("the row", settings_hash(attempt.variant))
        key.add("setting", {"libraries": list(attempt.variant.libraries.items())})
        return key

    def run(self, attempt: Attempt) -> StepOutcome:
        # Imported here, so that a cached build doesn't load the preprocessor.
        from crosswarp.pipeline.steps.recording import judge_by_record
        from crosswarp.runtimes.building import as_build

        assert attempt.environment
        job = make_job(attempt, attempt.context.snapshot.files(attempt.step))
        job = replace(job, copy_out={"out": attempt.out})
        # A step that bypasses the step cache (`fresh`) bypasses the compiler cache too.
        use_cache = attempt.step.compiler_cache and attempt.name not in attempt.context.options.fresh
        job = as_build(job, attempt.variant, attempt.environment, attempt.folder, use_cache=use_cache)
        outcome = run_job(attempt, job)
        if outcome.status is Status.PASSED:
            outcome = self.collect(attempt, outcome)
        if outcome.status is Status.PASSED:
            outcome = judge_by_record(attempt, outcome)
        if outcome.status is not Status.PASSED:
            attempt.output_artifacts = None
        return outcome

    def collect(self, attempt: Attempt, outcome: StepOutcome) -> StepOutcome:
        if attempt.output_artifacts:  # `run` has read them
            return outcome
        try:
            artifacts = Artifacts.read(attempt.out)
        except ValueError as error:
            return failed("bad-artifact", str(error))
        if not artifacts.digests:
            hint = 'Have it write there, as in: pip wheel . -w "$CROSSWARP_OUT"'
            return failed("no-artifact", "the build left nothing in $CROSSWARP_OUT", hint)
        attempt.output_artifacts = artifacts
        return outcome
