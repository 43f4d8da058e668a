"""A `bench` check: times the build, then compares it with a baseline's."""

import time

from msgspec.structs import replace

from crosswarp.bench.revision import NoBaseline, NoComparisonWanted
from crosswarp.pipeline.artifacts import BadWheelError
from crosswarp.pipeline.attempt import Attempt
from crosswarp.pipeline.outcome import StepOutcome
from crosswarp.pipeline.quiet import use_machine
from crosswarp.pipeline.steps.bench import gate
from crosswarp.pipeline.steps.bench.baselines import export_baseline, find_baseline
from crosswarp.pipeline.steps.bench.pairs import NewBuildFailed, Pairs
from crosswarp.pipeline.steps.check import CheckKind
from crosswarp.pipeline.steps.jobs import with_cores
from crosswarp.pipeline.steps.shadowing import files_with_build
from crosswarp.results import Status
from crosswarp.runtimes.model import Job
from crosswarp.storage import digest, valid_utf8


class BenchKind(CheckKind):
    # Other steps would disturb the timings. Timings aren't cached, because they vary by day and by machine.
    runs_alone = True
    is_reusable = False

    def prepare(self, attempt: Attempt) -> None:
        # Export first, because `super().prepare` raises if there is no GPU, and an exporting machine usually has none.
        if attempt.context.options.export:
            export_baseline(attempt)
        super().prepare(attempt)

    def run_on_build(self, attempt: Attempt, job: Job) -> StepOutcome:
        first_run = super().run_on_build(attempt, job)
        if first_run.status is not Status.MEASURED:
            return first_run
        if attempt.task.requires_bench_verdict:
            attempt.required = True
        try:
            return _compare(attempt, job, first_run)
        except NoComparisonWanted as opt_out:  # `excused` lets the run pass without a verdict
            return replace(first_run, reason=str(opt_out), excused=True)
        except NoBaseline as error:
            return replace(first_run, reason=valid_utf8(str(error)))
        except NewBuildFailed as failure:
            return failure.outcome

    def repeat_arguments(self, attempt: Attempt) -> list[str]:
        options = attempt.context.options
        selection = ["-v", attempt.variant.name, "--step", attempt.name]
        if options.against_from:
            return ["bench", "--against-from", str(options.against_from), *selection]
        # With `--from` alone, the baseline lies in the export, and `run` finds it there again.
        # `bench` takes no `--row`.
        if attempt.baseline and (options.against or not options.prebuilt) and not attempt.variant.is_extra:
            return ["bench", "--against", attempt.baseline, *selection]
        return ["run", *selection]


def _compare(attempt: Attempt, job: Job, first_run: StepOutcome) -> StepOutcome:
    """Add a verdict to `first_run`, the outcome of running the benchmarks once on the new build."""
    assert attempt.build
    baseline = find_baseline(attempt)
    baseline_content = baseline.artifacts.content()
    attempt.baseline = baseline.commit
    attempt.key_hash = digest(attempt.key_hash, baseline_content)  # the verdict depends on the baseline too
    if attempt.build.key == baseline.key or baseline_content == attempt.artifacts.content():
        return gate.identical(first_run, baseline)

    try:
        old_files = files_with_build(attempt, baseline.artifacts, attempt.folder / "baseline")
    except BadWheelError as error:
        raise NoBaseline(f"the baseline's {error}") from None
    with use_machine(attempt.log, alone=True):
        started = time.monotonic()
        pairs = Pairs(attempt, with_cores(job, attempt.context.machine.jobs), old_files)
        try:
            return gate.decide(attempt.step, pairs, first_run, baseline, attempt.log)
        finally:
            attempt.seconds += time.monotonic() - started
