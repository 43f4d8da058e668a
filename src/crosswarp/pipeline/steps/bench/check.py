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
    # Anything else that ran would disturb the timings, and those say nothing of another day or machine.
    runs_alone = True
    is_reusable = False

    def prepare(self, attempt: Attempt) -> None:
        # Before the look for a GPU: the machine that makes an export usually has none.
        if attempt.context.options.export:
            export_baseline(attempt)
        super().prepare(attempt)

    def run_on_build(self, attempt: Attempt, job: Job) -> StepOutcome:
        measured = super().run_on_build(attempt, job)
        if measured.status is not Status.MEASURED:
            return measured
        if attempt.task.gated:
            attempt.required = True
        try:
            return _compare(attempt, job, measured)
        except NoComparisonWanted as choice:
            return replace(measured, reason=str(choice), excused=True)
        except NoBaseline as error:
            return replace(measured, reason=valid_utf8(str(error)))
        except NewBuildFailed as failure:
            return failure.outcome

    def repeat_arguments(self, attempt: Attempt) -> list[str]:
        options = attempt.context.options
        which = ["-v", attempt.variant.name, "--step", attempt.name]
        if options.against_from:
            return ["bench", "--against-from", str(options.against_from), *which]
        # With `--from` alone, the baseline lies in the export, and `run` finds it there again.
        if attempt.baseline and (options.against or not options.prebuilt):
            return ["bench", "--against", attempt.baseline, *which]
        return ["run", *which]


def _compare(attempt: Attempt, job: Job, measured: StepOutcome) -> StepOutcome:
    """Add a verdict to `measured`, the outcome of running the benchmarks once on the new build."""
    assert attempt.build
    baseline = find_baseline(attempt)
    baseline_content = baseline.artifacts.content()
    attempt.baseline = baseline.commit
    attempt.key = digest(attempt.key, baseline_content)
    if attempt.build.key == baseline.key or baseline_content == attempt.artifacts.content():
        return gate.identical(measured, baseline)

    try:
        old_files = files_with_build(attempt, baseline.artifacts, attempt.folder / "baseline")
    except BadWheelError as error:
        raise NoBaseline(f"the baseline's {error}") from None
    with use_machine(attempt.log, alone=True):
        started = time.monotonic()
        pairs = Pairs(attempt, with_cores(job, attempt.context.machine.jobs), old_files)
        try:
            return gate.decide(attempt.step, pairs, measured, baseline, attempt.log)
        finally:
            attempt.seconds += time.monotonic() - started
