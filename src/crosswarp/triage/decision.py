"""Turns a suspect and the results so far into a verdict. It is a pure function: it runs nothing, and reads no file.

The *suspect* is the commit that the bisection ended on. Its revert is verified if six requirements hold:

    1  REPEATS          the suspect fails in the same way each time     1 and 2 confirm that the
    2  PARENT_PASSES    the suspect's parent passes each time           suspect is the culprit
    3  APPLIES          the revert applies cleanly to HEAD
    4  FIXES            reverted HEAD passes the failed step            3 to 6 show that the
    5  BREAKS_NOTHING   reverted HEAD breaks no other step              revert is safe
    6  UNRELEASED       no release contains the suspect

Each requirement gets an `Answer`: it holds, it fails, or it is unknown. The first line that matches gives the verdict:

    the same inputs both passed and failed      flaky
    1 or 2 does not hold                        inconclusive, with no culprit
    any of 3 to 6 fails                         fix-forward: write a fix, and don't revert
    any of 3 to 6 is unknown                    inconclusive
    all six hold                                revert-verified

The report's `missing` lists the runs that could settle what is unknown. The caller makes them, and decides again.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from crosswarp.matrix.model import BUILD
from crosswarp.results import Result
from crosswarp.triage import lost_tests
from crosswarp.triage.case import Answer, Case, Trial
from crosswarp.triage.evidence import Evidence, Failure, ResultKind, find_dead_end
from crosswarp.triage.model import Condition, Need, Report, Requirement, State, Verdict
from crosswarp.triage.side_effects import breaks_nothing
from crosswarp.triage.wording import short, times, why_not_passed
from crosswarp.words import some

_MIN_FAILURES_AT_SUSPECT = 2
"""One run is normally enough for a compiler error. But before a commit is blamed, it must fail at least twice."""
_MOST_CHANCE_BUILD_ERRORS = 3
"""How many of the suspect's builds may stop at another error by chance. With more, the failure does not repeat."""
_MOST_TESTS_NAMED = 3


def decide(report: Report, case: Case, evidence: Evidence) -> Report:
    """Return `report` with the verdict that the evidence supports, and with the results that are still missing."""
    answers = _answer_requirements(case, evidence)
    conditions = tuple(Condition(rule, answer.state, answer.evidence) for rule, answer in answers.items())
    # `--resume` passes in a report that was decided before, so clear that decision's fields.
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
    # Free memory depends on what else the machine is running, so the code is not to blame.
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
    # The revert is not tried until the suspect is confirmed, so requirements 3 to 6 stay unknown.
    if not trial:
        return answers
    answers[Requirement.APPLIES] = Answer(trial.applies.state, trial.applies.evidence)
    answers[Requirement.UNRELEASED] = Answer(trial.unreleased.state, trial.unreleased.evidence)
    if not trial.revert:  # the revert did not apply, so there is no commit to run steps on
        return answers
    answers[Requirement.FIXES] = _revert_fixes(case, trial, trial.revert.commit, evidence)
    # Running every other step is costly, so it is asked for only once the revert is known to fix the failure.
    if answers[Requirement.FIXES].state is State.HOLDS:
        answers[Requirement.BREAKS_NOTHING] = breaks_nothing(case, trial.duties, trial.revert, evidence)
    return answers


def _failure_repeats(case: Case, evidence: Evidence) -> Answer:
    """Check that the suspect gives the same failure each time."""
    suspect = case.suspect.hash
    return _always_gives(ResultKind.SAME_FAILURE, case.failure, evidence, commit=suspect, label=short(suspect))


def _parent_passes(case: Case, evidence: Evidence) -> Answer:
    """Check that the suspect's parent passes each time, in the environment in which the suspect fails."""
    label = f"its parent {short(case.parent)}"
    answer = _always_gives(ResultKind.PASS, case.failure, evidence, commit=case.parent, label=label)
    if answer.state is not State.HOLDS:
        return answer
    if _share_an_environment(case.failure, evidence, case.parent, case.suspect.hash):
        return answer
    # The suspect ran in another environment than its parent. That is the suspect's doing if it edits matrix.yaml,
    # as by raising torch's version. Otherwise the environment may be to blame, and not the suspect.
    if case.changes_matrix:
        return Answer(State.HOLDS, f"{answer.evidence}; the culprit itself changes the environment, in matrix.yaml")
    return Answer(State.UNKNOWN, "the environment changed between its runs and its parent's")


def _revert_fixes(case: Case, trial: Trial, revert: str, evidence: Evidence) -> Answer:
    """Check that the failed step passes on the commit `revert`, and that the failing tests really run there."""
    failure = case.failure
    # An objection with the state FAILS, such as "the revert removes the failing test", settles it with no run.
    if trial.objection and trial.objection.state is State.FAILS:
        return Answer(State.FAILS, trial.objection.evidence)
    # `--resume` may load a case from release 0.1.0, which did not check the files that launch the tests.
    if failure.may_be_a_test and not trial.drivers_read:
        return Answer(State.UNKNOWN, "an older crosswarp did not see whether the failing test ran; run triage again")

    # A revert that edits matrix.yaml could pass by running another command, so it must pass under HEAD's matrix too.
    revert_with_head_matrix = trial.under_head_matrix or revert
    if revert_with_head_matrix != revert:
        label = "reverted HEAD, under HEAD's matrix.yaml,"
        head_matrix_answer = _passes_with_failing_tests(case, revert_with_head_matrix, label, evidence)
        if head_matrix_answer.state is not State.HOLDS:
            return head_matrix_answer
    answer = _passes_with_failing_tests(case, revert, "reverted HEAD", evidence)
    if answer.state is not State.HOLDS:
        return answer

    # The step passes on the revert. That proves no fix if the environment changed too, or if an objection casts doubt.
    if not _share_an_environment(failure, evidence, case.head, revert_with_head_matrix):
        return Answer(State.UNKNOWN, "the environment changed between the runs on HEAD and on reverted HEAD")
    if trial.objection:  # its state is UNKNOWN, since FAILS was handled at the top
        return Answer(State.UNKNOWN, trial.objection.evidence)

    failing_names = lost_tests.failing_tests(evidence.results_with_failure(failure, case.head))
    if failing_names:
        return Answer(
            State.HOLDS, f"{answer.evidence}; {some(failing_names, _MOST_TESTS_NAMED)} ran and passed each time"
        )
    return answer


def _passes_with_failing_tests(case: Case, revert: str, label: str, evidence: Evidence) -> Answer:
    """Check that the failed step always passes on a revert, and still runs the tests that fail at HEAD."""
    lost_test_answer = _loses_failing_test(case, revert, evidence)
    if lost_test_answer:
        return lost_test_answer
    return _always_gives(ResultKind.PASS, case.failure, evidence, commit=revert, label=label)


def _loses_failing_test(case: Case, revert: str, evidence: Evidence) -> Answer | None:
    """Detect a revert on which the step stops failing because the failing test no longer runs.

    Return the answer to FIXES for such a revert, and None if no test is lost.
    """
    failures_at_head = evidence.results_with_failure(case.failure, case.head)
    failing_names = lost_tests.failing_tests(failures_at_head)
    for result in evidence.of_failed_step(case.failure, revert):
        # Only a run that passed, or that skipped every test, can hide the failure. The caller handles the other runs.
        could_hide_the_failure = result.status.is_good or lost_tests.ran_no_test(result)
        if not could_hide_the_failure:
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

        # A failure may name no test, as after a crash. Then other signs are compared, such as the counts of tests.
        for failed_result in failures_at_head:
            reason = lost_tests.why_unnamed_failure_may_be_lost(failed_result, result)
            if reason:
                return Answer(State.UNKNOWN, f"the failing test may not run on reverted HEAD, where {reason}")
    return None


def _always_gives(expected: ResultKind, failure: Failure, evidence: Evidence, *, commit: str, label: str) -> Answer:
    """Check that the failed step gives the `expected` result at a commit often enough, and never another.

    `label` is what the answer calls the commit, such as `reverted HEAD`. Cached results don't count, because a cached
    result repeats an old run, and can't show that the step is flaky.
    """
    all_results = evidence.of_failed_step(failure, commit)
    results = [result for result in all_results if failure.is_informative(result) and not result.cached]
    runs_needed = failure.runs_needed
    if expected is ResultKind.SAME_FAILURE:
        runs_needed = max(runs_needed, _MIN_FAILURES_AT_SUSPECT)
        results = _without_chance_build_errors(failure, results)

    for result in results:
        if failure.classify(result) is not expected:
            return Answer(State.FAILS, f"{label} {_describe_result(failure, result)}")

    if len(results) < runs_needed:
        shortfall = f"{label} has {len(results)} of the {runs_needed} results that it needs"
        dead_end = find_dead_end(all_results, failure)
        if dead_end:
            shortfall += f": {why_not_passed(dead_end)}"
        return Answer(State.UNKNOWN, shortfall, needs=(Need(commit, failure.variant, failure.step, fresh=True),))

    if expected is ResultKind.PASS:
        return Answer(State.HOLDS, f"{label} passed {times(len(results))}, uncached")
    return Answer(State.HOLDS, f"{label} failed {times(len(results))}, with the same cause")


def _without_chance_build_errors(failure: Failure, results: Sequence[Result]) -> list[Result]:
    """Drop the builds that stopped at another error, unless there are too many of them to be chance.

    If a commit breaks both a.cu and b.cu, a parallel build may report either error first.
    """
    kept = [result for result in results if failure.classify(result) is not ResultKind.OTHER]
    other_error_count = len(results) - len(kept)
    if failure.step == BUILD and other_error_count <= _MOST_CHANCE_BUILD_ERRORS:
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
            # Where the build broke, `Evidence` returns the build's result in place of the check's. Skip that result,
            # because a build has a different environment from a check.
            if result.environment and result.step == failure.step:
                environments.add((result.environment.id, result.device))
    return len(environments) <= 1
