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
from crosswarp.triage.evidence import REPEATS, Evidence, Failure, ResultKind, find_blocking_result
from crosswarp.triage.model import Condition, Need, Report, Requirement, State, Verdict
from crosswarp.triage.side_effects import breaks_nothing
from crosswarp.triage.wording import short, times, why_not_passed
from crosswarp.words import some

_MIN_FAILURES_AT_SUSPECT = 2
"""Even a compiler's error must be seen twice at the suspect."""
_MOST_TESTS_NAMED = 3


def decide(report: Report, case: Case, evidence: Evidence) -> Report:
    """Return `report` with the verdict that the evidence supports, and with the results that are still missing."""
    answers = _answer_requirements(case, evidence)
    conditions = tuple(Condition(rule, answer.state, answer.evidence) for rule, answer in answers.items())
    # Clear the fields that an earlier call may have set.
    report = replace(report, conditions=conditions, missing=(), culprit=None, commit=None, revert=None)

    pass_with_same_inputs = evidence.find_flaky_pass(case.failure)
    if pass_with_same_inputs:
        return flaky_verdict(report, case.failure, pass_with_same_inputs)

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
    failed_reasons = [answer.evidence for answer in answers.values() if answer.state is State.FAILS]
    if failed_reasons:
        reason = f"{name} broke it, but don't revert: {'; '.join(failed_reasons)}"
        return replace(report, verdict=Verdict.FIX_FORWARD, reason=reason)
    unknown_reasons = [answer.evidence for answer in answers.values() if answer.state is State.UNKNOWN]
    if unknown_reasons:
        reason = f"{name} broke it, but its revert is not verified: {unknown_reasons[0]}"
        return replace(report, verdict=Verdict.INCONCLUSIVE, reason=reason)
    reason = f"{name} broke it; reverting it on {short(case.head)} fixes it, and breaks no required step"
    return replace(report, verdict=Verdict.REVERT_VERIFIED, reason=reason)


def flaky_verdict(report: Report, failure: Failure, passing_result: Result) -> Report:
    """Give the verdict on a step that both passed and failed with the same inputs."""
    where = f"on the inputs of {short(passing_result.commit or report.head)}, in one environment"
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
    return _always_gives(ResultKind.SAME_FAILURE, case.failure, evidence, commit=suspect, name=short(suspect))


def _parent_passes(case: Case, evidence: Evidence) -> Answer:
    """Check that the suspect's parent passes each time, in the environment in which the suspect fails."""
    name = f"its parent {short(case.parent)}"
    answer = _always_gives(ResultKind.PASS, case.failure, evidence, commit=case.parent, name=name)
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
    # `--resume` may load a case from release 0.1.0, which did not check the files that run the tests.
    if failure.may_be_a_test and not trial.drivers_read:
        return Answer(State.UNKNOWN, "an older crosswarp did not see whether the failing test ran; run triage again")

    # A revert of matrix.yaml could pass by running something else, so it must pass under HEAD's matrix too.
    under_head_matrix = trial.under_head_matrix or revert
    name_by_commit = {}
    if under_head_matrix != revert:
        name_by_commit[under_head_matrix] = "reverted HEAD, under HEAD's matrix.yaml,"
    name_by_commit[revert] = "reverted HEAD"
    for commit, name in name_by_commit.items():
        lost_test_answer = _loses_failing_test(case, commit, evidence)
        if lost_test_answer:
            return lost_test_answer
        answer = _always_gives(ResultKind.PASS, failure, evidence, commit=commit, name=name)
        if answer.state is not State.HOLDS:
            return answer

    if not _share_an_environment(failure, evidence, case.head, under_head_matrix):
        return Answer(State.UNKNOWN, "the environment changed between the runs on HEAD and on reverted HEAD")
    if trial.objection:
        return Answer(State.UNKNOWN, trial.objection.evidence)
    failing_names = lost_tests.failing_tests(evidence.results_with_failure(failure, case.head))
    if failing_names:
        return Answer(
            State.HOLDS, f"{answer.evidence}; {some(failing_names, _MOST_TESTS_NAMED)} ran and passed each time"
        )
    return answer


def _loses_failing_test(case: Case, revert: str, evidence: Evidence) -> Answer | None:
    """Detect a revert on which the step stops failing because the failing test no longer runs."""
    failures_at_head = evidence.results_with_failure(case.failure, case.head)
    failing_names = lost_tests.failing_tests(failures_at_head)
    for result in evidence.of_failed_step(case.failure, revert):
        if not result.status.is_good and not lost_tests.ran_no_test(result):
            continue

        lost_names = lost_tests.not_passed(failing_names, result)
        if lost_names:
            # The requirement fails only if none of the failing tests passes and the result lists its tests by name.
            # If some pass, the revert may be right, and the lost tests may be ones that the culprit added.
            # If the result lists no names, they may just not have been stored with it.
            state = State.UNKNOWN
            if lost_names == failing_names and result.tests and result.tests.by_name:
                state = State.FAILS
            return Answer(state, f"on reverted HEAD, the failing test {lost_tests.describe_lost(lost_names, result)}")

        for failed_result in failures_at_head:
            reason = lost_tests.unnamed_failure_may_be_lost(failed_result, result)
            if reason:
                return Answer(State.UNKNOWN, f"the failing test may not run on reverted HEAD, where {reason}")
    return None


def _always_gives(expected: ResultKind, failure: Failure, evidence: Evidence, *, commit: str, name: str) -> Answer:
    """Check that the failed step gives the `expected` result at a commit often enough, and never another.

    `name` is what the answer calls the commit. Cached results don't count.
    """
    all_results = evidence.of_failed_step(failure, commit)
    results = [result for result in all_results if failure.is_informative(result) and not result.cached]
    runs_needed = failure.runs_needed
    if expected is ResultKind.SAME_FAILURE:
        runs_needed = max(runs_needed, _MIN_FAILURES_AT_SUSPECT)
        results = _without_chance_build_errors(failure, results)

    for result in results:
        if failure.classify(result) is not expected:
            return Answer(State.FAILS, f"{name} {_describe_result(failure, result)}")

    if len(results) < runs_needed:
        shortfall = f"{name} has {len(results)} of the {runs_needed} results that it needs"
        blocking_result = find_blocking_result(all_results, failure)
        if blocking_result:
            shortfall += f": {why_not_passed(blocking_result)}"
        return Answer(State.UNKNOWN, shortfall, needs=(Need(commit, failure.variant, failure.step, fresh=True),))

    if expected is ResultKind.PASS:
        return Answer(State.HOLDS, f"{name} passed {times(len(results))}, uncached")
    return Answer(State.HOLDS, f"{name} failed {times(len(results))}, with the same cause")


def _without_chance_build_errors(failure: Failure, results: Sequence[Result]) -> list[Result]:
    """Drop a build's results with other errors, if there are few: a parallel build may hit any of its errors first."""
    kept = [result for result in results if failure.classify(result) is not ResultKind.OTHER]
    other_errors = len(results) - len(kept)
    if failure.step == BUILD and other_errors <= REPEATS:
        return kept
    return list(results)


def _describe_result(failure: Failure, result: Result) -> str:
    kind = failure.classify(result)
    if kind is ResultKind.PASS:
        return "passes"
    if kind is ResultKind.SAME_FAILURE:
        return "fails in the same way"
    return f"fails for another reason ({why_not_passed(result)})"


def _share_an_environment(failure: Failure, evidence: Evidence, *commits: str) -> bool:
    """Tell whether all the runs of the failed step at these commits had one environment and one GPU."""
    environments = set()
    for commit in commits:
        for result in evidence.of_failed_step(failure, commit):
            # Skip a broken build's result that stands in for the step, because the build has a different environment.
            if result.environment and result.step == failure.step:
                environments.add((result.environment.id, result.device))
    return len(environments) <= 1
