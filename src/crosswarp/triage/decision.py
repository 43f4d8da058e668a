"""Turns a suspect and the results so far into a verdict. It is a pure function: it runs nothing, and reads no file.

Each of the six requirements of a verified revert (`model.Requirement`) holds, fails, or is unknown. Then:

    the same inputs both passed and failed                             flaky
    the failure isn't seen to repeat, or the parent to pass            inconclusive, with no culprit
    any of the other four fails                                        fix-forward
    any of them is unknown                                             inconclusive
    all six hold                                                       revert-verified

The report's `missing` lists the results that could settle what is unknown. The caller runs those, and decides again.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from crosswarp.matrix.model import BUILD
from crosswarp.results import Result
from crosswarp.triage import lost_tests
from crosswarp.triage.case import Answer, Case, Trial
from crosswarp.triage.evidence import REPEATS, Evidence, Failure, Sighting, dead_end
from crosswarp.triage.model import Condition, Need, Report, Requirement, State, Verdict
from crosswarp.triage.side_effects import breaks_nothing
from crosswarp.triage.wording import short, times, why_not_passed
from crosswarp.words import some

_LEAST_FAILURES = 2
"""Even a compiler's error must be seen twice at the suspect."""


def decide(report: Report, case: Case, evidence: Evidence) -> Report:
    """Return `report` with the verdict that the evidence supports, and with the results that are still missing."""
    answers = _answer_requirements(case, evidence)
    conditions = tuple(Condition(rule, answer.state, answer.evidence) for rule, answer in answers.items())
    # The report may hold an earlier decision.
    report = replace(report, conditions=conditions, missing=(), culprit=None, commit=None, revert=None)

    flaky_pass = evidence.flaky_pass(case.failure)
    if flaky_pass:
        return flaky_verdict(report, case.failure, flaky_pass)

    name = short(case.suspect.hash)
    for requirement in (Requirement.REPEATS, Requirement.PARENT_PASSES):
        answer = answers[requirement]
        if answer.state is not State.HOLDS:
            return replace(
                report,
                verdict=Verdict.INCONCLUSIVE,
                reason=f"{name} is suspected, but not confirmed: {answer.evidence}",
                missing=answer.needs,
                remaining=(case.suspect,),
            )

    report = _with_culprit(report, case, answers)
    failed = [answer.evidence for answer in answers.values() if answer.state is State.FAILS]
    if failed:
        reason = f"{name} broke it, but don't revert: {'; '.join(failed)}"
        return replace(report, verdict=Verdict.FIX_FORWARD, reason=reason)
    unknown = [answer.evidence for answer in answers.values() if answer.state is State.UNKNOWN]
    if unknown:
        reason = f"{name} broke it, but its revert is not verified: {unknown[0]}"
        return replace(report, verdict=Verdict.INCONCLUSIVE, reason=reason)
    reason = f"{name} broke it; reverting it on {short(case.head)} fixes it, and breaks no required step"
    return replace(report, verdict=Verdict.REVERT_VERIFIED, reason=reason)


def flaky_verdict(report: Report, failure: Failure, passed: Result) -> Report:
    """Give the verdict on a step that `passed` on the same inputs on which it also failed."""
    where = f"on the inputs of {short(passed.commit or report.head)}, in one environment"
    if failure.is_out_of_memory:
        return replace(report, verdict=Verdict.INFRASTRUCTURE, reason=f"it runs out of memory only at times, {where}")
    return replace(report, verdict=Verdict.FLAKY, reason=f"it both passed and failed {where}")


def _with_culprit(report: Report, case: Case, answers: dict[Requirement, Answer]) -> Report:
    """Name the suspect as the culprit, and add what is known of its revert."""
    missing: list[Need] = []
    for answer in answers.values():
        missing += answer.needs
    return replace(
        report,
        culprit=case.suspect.hash,
        commit=case.suspect,
        good=case.parent,
        remaining=(),
        revert=case.trial.revert if case.trial else None,
        missing=tuple(missing),
        not_run=answers[Requirement.BREAKS_NOTHING].not_run or report.not_run,
    )


def _answer_requirements(case: Case, evidence: Evidence) -> dict[Requirement, Answer]:
    """Answer all six requirements, in order."""
    answers = dict.fromkeys(Requirement, Answer(State.UNKNOWN, "not tried"))
    answers[Requirement.REPEATS] = _failure_repeats(case, evidence)
    answers[Requirement.PARENT_PASSES] = _parent_passes(case, evidence)

    trial = case.trial
    if not trial:
        return answers
    answers[Requirement.APPLIES] = Answer(trial.applies.state, trial.applies.evidence)
    answers[Requirement.UNRELEASED] = Answer(trial.unreleased.state, trial.unreleased.evidence)
    if not trial.revert:
        return answers
    answers[Requirement.FIXES] = _revert_fixes(case, trial, trial.revert.commit, evidence)
    # Running every other step is costly, so it is asked for only once the revert is known to fix the failure.
    if answers[Requirement.FIXES].state is State.HOLDS:
        answers[Requirement.BREAKS_NOTHING] = breaks_nothing(case, trial.duties, trial.revert, evidence)
    return answers


def _failure_repeats(case: Case, evidence: Evidence) -> Answer:
    """Check that the suspect gives the same failure each time."""
    suspect = case.suspect.hash
    return _always_gives(Sighting.SAME_FAILURE, case.failure, evidence, commit=suspect, name=short(suspect))


def _parent_passes(case: Case, evidence: Evidence) -> Answer:
    """Check that the suspect's parent passes each time, in the environment in which the suspect fails."""
    name = f"its parent {short(case.parent)}"
    answer = _always_gives(Sighting.PASS, case.failure, evidence, commit=case.parent, name=name)
    if answer.state is not State.HOLDS:
        return answer
    if _share_an_environment(case.failure, evidence, case.parent, case.suspect.hash):
        return answer
    if case.changes_matrix:
        return Answer(State.HOLDS, f"{answer.evidence}; the culprit itself changes the environment, in matrix.yaml")
    return Answer(State.UNKNOWN, "the environment changed between its runs and its parent's")


def _revert_fixes(case: Case, trial: Trial, revert: str, evidence: Evidence) -> Answer:
    """Check that the failed step passes on reverted HEAD, and that the failing tests really run there."""
    failure = case.failure
    if trial.objection and trial.objection.state is State.FAILS:
        return Answer(State.FAILS, trial.objection.evidence)
    if failure.may_be_a_test and not trial.drivers_read:
        return Answer(State.UNKNOWN, "an older crosswarp did not see whether the failing test ran; run triage again")

    # A revert of matrix.yaml could pass by running something else, so it must pass under HEAD's file too.
    under_head_matrix = trial.under_head_matrix or revert
    commits = {}
    if under_head_matrix != revert:
        commits[under_head_matrix] = "reverted HEAD, under HEAD's matrix.yaml,"
    commits[revert] = "reverted HEAD"
    for commit, name in commits.items():
        lost = _loses_failing_test(case, commit, evidence)
        if lost:
            return lost
        answer = _always_gives(Sighting.PASS, failure, evidence, commit=commit, name=name)
        if answer.state is not State.HOLDS:
            return answer

    if not _share_an_environment(failure, evidence, case.head, under_head_matrix):
        return Answer(State.UNKNOWN, "the environment changed between the runs on HEAD and on reverted HEAD")
    if trial.objection:
        return Answer(State.UNKNOWN, trial.objection.evidence)
    failing = lost_tests.failing_tests(evidence.showing(failure, case.head))
    if failing:
        return Answer(State.HOLDS, f"{answer.evidence}; {some(failing, 3)} ran and passed each time")
    return answer


def _loses_failing_test(case: Case, revert: str, evidence: Evidence) -> Answer | None:
    """Detect a revert on which the step stops failing because the failing test no longer runs."""
    failures_at_head = evidence.showing(case.failure, case.head)
    failing = lost_tests.failing_tests(failures_at_head)
    for result in evidence.of_failed_step(case.failure, revert):
        if not result.status.is_good and not lost_tests.ran_no_test(result):
            continue

        lost = lost_tests.not_passed(failing, result)
        if lost:
            # If some of them do pass, the revert may be right, and the others may be the culprit's own new tests.
            # If the result names no test, it may only have lost its names on the way here.
            state = State.UNKNOWN
            if lost == failing and result.tests and result.tests.by_name:
                state = State.FAILS
            return Answer(state, f"on reverted HEAD, the failing test {lost_tests.describe_lost(lost, result)}")

        for failed in failures_at_head:
            doubt = lost_tests.unnamed_failure_may_be_lost(failed, result)
            if doubt:
                return Answer(State.UNKNOWN, f"the failing test may not run on reverted HEAD, where {doubt}")
    return None


def _always_gives(expected: Sighting, failure: Failure, evidence: Evidence, *, commit: str, name: str) -> Answer:
    """Check that the failed step gives the `expected` result at a commit often enough, and never another.

    `name` is what the answer calls the commit. Cached results don't count.
    """
    all_results = evidence.of_failed_step(failure, commit)
    results = [result for result in all_results if failure.is_informative(result) and not result.cached]
    needed = failure.runs_needed
    if expected is Sighting.SAME_FAILURE:
        needed = max(needed, _LEAST_FAILURES)
        results = _without_chance_build_errors(failure, results)

    for result in results:
        if failure.sighting(result) is not expected:
            return Answer(State.FAILS, f"{name} {_describe_result(failure, result)}")

    if len(results) < needed:
        shortfall = f"{name} has {len(results)} of the {needed} results that it needs"
        stuck = dead_end(all_results, failure)
        if stuck:
            shortfall += f": {why_not_passed(stuck)}"
        return Answer(State.UNKNOWN, shortfall, needs=(Need(commit, failure.variant, failure.step, fresh=True),))

    if expected is Sighting.PASS:
        return Answer(State.HOLDS, f"{name} passed {times(len(results))}, uncached")
    return Answer(State.HOLDS, f"{name} failed {times(len(results))}, with the same cause")


def _without_chance_build_errors(failure: Failure, results: Sequence[Result]) -> list[Result]:
    """Leave out a build's few other errors, since a parallel build may meet any of its errors first."""
    kept = [result for result in results if failure.sighting(result) is not Sighting.OTHER]
    other_errors = len(results) - len(kept)
    if failure.step == BUILD and other_errors <= REPEATS:
        return kept
    return list(results)


def _describe_result(failure: Failure, result: Result) -> str:
    sighting = failure.sighting(result)
    if sighting is Sighting.PASS:
        return "passes"
    if sighting is Sighting.SAME_FAILURE:
        return "fails in the same way"
    return f"fails for another reason ({why_not_passed(result)})"


def _share_an_environment(failure: Failure, evidence: Evidence, *commits: str) -> bool:
    """Tell whether all the runs of the failed step at these commits had one environment and one GPU."""
    environments = set()
    for commit in commits:
        for result in evidence.of_failed_step(failure, commit):
            # A broken build that stands for the step has an environment of its own.
            if result.environment and result.step == failure.step:
                environments.add((result.environment.id, result.device))
    return len(environments) <= 1
