"""Repeats the step that failed, and checks at HEAD whether a search of the history is called for at all."""

from collections.abc import Sequence

from msgspec.structs import replace

from crosswarp.explain.cause import CauseKind
from crosswarp.results import Result, Status
from crosswarp.triage import drift
from crosswarp.triage.commit_runner import CommitRunner
from crosswarp.triage.decision import flaky_verdict
from crosswarp.triage.evidence import Failure, dead_end
from crosswarp.triage.lost_tests import why_not_fixed
from crosswarp.triage.model import Need, Report, Verdict
from crosswarp.triage.past import Past
from crosswarp.triage.wording import short, times, why_not_passed


class FailedStep:
    """One failing step of one variant, which can be run at any commit."""

    def __init__(self, runner: CommitRunner, failure: Failure, past: Past, draft: Report) -> None:
        self.runner = runner
        self.failure = failure
        self.past = past
        self.draft = draft
        """The report so far. It has all that is known without a search, and no verdict yet."""

    def results_at(self, commit: str) -> Sequence[Result]:
        return self.runner.evidence.of_failed_step(self.failure, commit)

    def report(self, verdict: Verdict, reason: str) -> Report:
        """Finish the draft with a verdict."""
        return replace(self.draft, verdict=verdict, reason=reason)

    def repeat(self, commit: str, count: int) -> list[Result]:
        """Run the step at a commit until it has `count` uncached results, or they disagree, and return those.

        If it can't give that many, the last result that is returned shows why.
        """
        failure = self.failure
        while True:
            all_results = self.results_at(commit)
            results = [result for result in all_results if not result.cached and failure.is_informative(result)]
            sightings = {failure.sighting(result) for result in results}
            if len(results) >= count or len(sightings) > 1:
                return results
            stuck = dead_end(all_results, failure)
            if stuck:
                return [*results, stuck]
            self.runner.run([Need(commit, failure.variant, failure.step, fresh=True)])

    def report_if_flaky(self) -> Report | None:
        """Give the verdict if the step has both passed and failed on the same inputs, now or before this triage."""
        earlier = [self.past.last_failure] if self.past.last_failure else []
        passed = self.runner.evidence.flaky_pass(self.failure, earlier)
        if not passed:
            return None
        return flaky_verdict(self.draft, self.failure, passed)

    def report_without_search(self) -> Report | None:
        """Repeat the step at HEAD, and give any verdict that follows. None if the history must be searched."""
        failure = self.failure
        head = self.runner.head
        results = self.repeat(head, failure.runs_needed)
        newest = results[-1]
        different = [result for result in results if not failure.shows_in(result)]

        if newest.status is Status.NOT_RUN:
            report = self.report(Verdict.INCONCLUSIVE, f"it can't be repeated here: {why_not_passed(newest)}")
            return replace(report, missing=(Need(head, failure.variant, failure.step, fresh=True),))

        # Memory that runs out every time may be the code's fault, so that one is searched for.
        always_out_of_memory = failure.is_out_of_memory and not different
        if failure.cause.kind is CauseKind.INFRASTRUCTURE and not always_out_of_memory:
            reason = f"the machine failed, not the code: {failure.cause.message}"
            if newest.status.is_good:
                reason += "; it passes now"
            return self.report(Verdict.INFRASTRUCTURE, reason)

        flaky = self.report_if_flaky()
        if flaky:
            return flaky
        if all(failure.is_absent_in(result) for result in results):
            return self._report_pass_at_head(len(results))
        if different:
            reason = f"the failure doesn't repeat at HEAD, which gave: {why_not_passed(different[-1])}"
            if different[-1].status is Status.ERROR:
                return self.report(Verdict.INFRASTRUCTURE, reason)
            return self.report(Verdict.INCONCLUSIVE, reason)
        return None

    def _report_pass_at_head(self, passes: int) -> Report:
        """Give the verdict on a step that failed before and passes now. It may be fixed, or only look so."""
        head = self.runner.head
        failed = self.past.last_failure
        passed = self.results_at(head)[-1]
        if failed:
            doubt = why_not_fixed(failed, passed)
            if doubt:
                return self.report(Verdict.INCONCLUSIVE, f"the step passes at HEAD, but may not be fixed: {doubt}")
        if not failed or not failed.commit or failed.dirty:
            return self.report(Verdict.ALREADY_FIXED, "it failed with uncommitted changes, and passes now")

        # A flaky step would look fixed too, so see whether the old commit still fails.
        if failed.commit != head and self.runner.clone.has(failed.commit):
            self.repeat(failed.commit, self.failure.runs_needed)
        changes = drift.environment_changes(failed, passed)
        flaky = self.report_if_flaky()
        if flaky:
            return replace(flaky, good=head, environment=changes)

        reason = f"it failed at {short(failed.commit)}, and HEAD passed {times(passes)}"
        # Each machine builds its own image, so another digest alone is no sign that anything was mended.
        has_real_change = any(change.name not in (drift.IMAGE, drift.DIGEST) for change in changes)
        if failed.commit == head and not has_real_change:
            reason += ", with the same toolchain and packages, in another copy of the environment, so it may be flaky"
            return replace(self.report(Verdict.INCONCLUSIVE, reason), environment=changes)
        return replace(self.report(Verdict.ALREADY_FIXED, reason), good=head, environment=changes)
