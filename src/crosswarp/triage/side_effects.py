"""Decides whether a revert breaks any other step. It is a part of the pure function in `decision`.

A step that fails on reverted HEAD is excused only if it also fails at HEAD, which lacks the revert, and at the
culprit's parent, which lacks the culprit. A step that stays green must also keep the tests that pass at HEAD.
"""

from collections.abc import Sequence

from crosswarp.matrix.model import AUDIT, BUILD
from crosswarp.results import Result, Status
from crosswarp.triage import lost_tests
from crosswarp.triage.case import Answer, Case, GuardedStep
from crosswarp.triage.evidence import Evidence, any_good, dead_end
from crosswarp.triage.model import Need, NotRun, Revert, State
from crosswarp.triage.wording import short, why_not_passed

_MOST_QUOTED = 3


def breaks_nothing(case: Case, steps: Sequence[GuardedStep], revert: Revert, evidence: Evidence) -> Answer:
    """Check that the revert breaks none of these steps."""
    review = _Review(case, revert, evidence)
    for step in steps:
        review.judge(step)

    not_run = tuple(review.not_run)
    if review.remarks[State.FAILS]:
        return Answer(State.FAILS, _first_few(review.remarks[State.FAILS]), not_run=not_run)
    if review.remarks[State.UNKNOWN]:
        return Answer(State.UNKNOWN, _first_few(review.remarks[State.UNKNOWN]), tuple(review.needs), not_run)
    summary = f"{review.passed} of {len(steps)} steps passed on reverted HEAD"
    return Answer(State.HOLDS, "; ".join([summary, *review.remarks[State.HOLDS]]), not_run=not_run)


class _Review:
    """Judges the steps on reverted HEAD one by one, and gathers what they show."""

    def __init__(self, case: Case, revert: Revert, evidence: Evidence) -> None:
        self.case = case
        self.revert = revert
        self.evidence = evidence
        self.passed = 0
        self.remarks: dict[State, list[str]] = {state: [] for state in State}
        """Sentences about single steps, under the state that each speaks for."""
        self.needs: list[Need] = []
        self.not_run: list[NotRun] = []

    def judge(self, step: GuardedStep) -> None:
        if step.canary:
            self.not_run.append(NotRun(step.variant, step.step, "a canary never blocks"))
            return

        results = self._results(self.revert.commit, step)
        self._judge_lost_tests(step, results)
        deciding = _deciding_result(results)
        if not deciding:
            self._judge_no_result(step, results)
        elif deciding.status is Status.MEASURED:
            self._judge_no_verdict(step, deciding)
        elif deciding.status is Status.PASSED:
            self.passed += 1
        else:
            self._judge_failure(step, deciding)

    def _results(self, commit: str, step: GuardedStep) -> Sequence[Result]:
        return self.evidence.of(commit, step.variant, step.step)

    def _results_without_revert(self, variant: str, step: str) -> list[Result]:
        """List a step's results at HEAD and at the culprit's parent."""
        return [*self.evidence.of(self.case.head, variant, step), *self.evidence.of(self.case.parent, variant, step)]

    def _judge_no_result(self, step: GuardedStep, results: Sequence[Result]) -> None:
        why = why_not_passed(results[-1]) if results else "not tried"
        self.not_run.append(NotRun(step.variant, step.step, why))
        # A step that is not required is excused, but only once it has been tried and can't run.
        if step.required or not dead_end(results):
            self.needs.append(Need(self.revert.commit, step.variant, step.step))
            self.remarks[State.UNKNOWN].append(f"{step} has no result on reverted HEAD ({why})")

    def _judge_no_verdict(self, step: GuardedStep, measured: Result) -> None:
        """Judge a benchmark whose timings gave no verdict. That won't do for a required one that passed before."""
        why = why_not_passed(measured)
        self.not_run.append(NotRun(step.variant, step.step, f"it ran, with no verdict: {why}"))
        before = self._results_without_revert(step.variant, step.step)
        if step.required and any(result.status is Status.PASSED for result in before):
            remark = f"{step} passes without the revert, and has no verdict on reverted HEAD ({why})"
            self.remarks[State.UNKNOWN].append(remark)

    def _judge_failure(self, step: GuardedStep, failed: Result) -> None:
        is_its_builds_failure = failed.step != step.step
        if is_its_builds_failure and any_good(self._results_without_revert(step.variant, failed.step)):
            return  # the revert is blamed for the build already, and once is enough

        fails = f"{step} fails on reverted HEAD ({why_not_passed(failed)})"
        needs = []
        for commit, name in ((self.case.head, "HEAD"), (self.case.parent, "the culprit's parent")):
            results = self._results(commit, step)
            if any_good(results):
                self.remarks[State.FAILS].append(f"{fails}, and passes at {name}")
                return
            if not _deciding_result(results):
                needs.append(Need(commit, step.variant, step.step))
        if needs:
            self.needs += needs
            self.remarks[State.UNKNOWN].append(f"{fails}, and has no result at {short(needs[0].commit)} to compare")
        else:
            self.remarks[State.HOLDS].append(f"{step} fails there, as it does at HEAD and at the culprit's parent")

    def _judge_lost_tests(self, step: GuardedStep, results: Sequence[Result]) -> None:
        """Detect a step that stays green on the revert, but without tests that pass at HEAD."""
        green = [result for result in results if result.status is Status.PASSED or lost_tests.ran_no_test(result)]
        if not green or step.step in (BUILD, AUDIT):
            return
        # Take the newest, and a pass before a run in which every test was skipped.
        on_revert = max(green, key=lambda result: (result.status is Status.PASSED, result.time))

        at_head = [result for result in self._results(self.case.head, step) if _can_be_compared(result)]
        if not at_head:
            self._ask_for_result_at_head(step, results, on_revert)
        for result in at_head:
            lost = lost_tests.silenced_by_revert(result, on_revert, self.revert.patch)
            if lost:
                remark = f"{step} may lose tests that pass at HEAD: on reverted HEAD, {lost}"
                self.remarks[State.UNKNOWN].append(remark)
                return

    def _ask_for_result_at_head(self, step: GuardedStep, results: Sequence[Result], on_revert: Result) -> None:
        """Ask for a step to be run at HEAD, if its tests are worth comparing with those on the revert."""
        if on_revert.status is not Status.PASSED or not on_revert.tests:
            return
        # If the step needs another machine, only a skipped test is worth a second run there.
        runs_here = all(result.status is not Status.NOT_RUN for result in results)
        if runs_here or on_revert.tests.skipped:
            remark = f"{step} gives {on_revert.tests.tally} on reverted HEAD, and has no result at HEAD to compare"
            self.remarks[State.UNKNOWN].append(remark)
            self.needs.append(Need(self.case.head, step.variant, step.step))


def _can_be_compared(result: Result) -> bool:
    return result.tests is not None or result.status not in (Status.NOT_RUN, Status.ERROR)


def _deciding_result(results: Sequence[Result]) -> Result | None:
    """Pick a failure if there is one, and else a pass. None if the step never ran to an end."""
    for result in results:
        if result.status is Status.FAILED:
            return result
    for result in results:
        if result.status.is_good:
            return result
    return None


def _first_few(remarks: Sequence[str]) -> str:
    text = "; ".join(remarks[:_MOST_QUOTED])
    if len(remarks) > _MOST_QUOTED:
        text += f"; and {len(remarks) - _MOST_QUOTED} more"
    return text
