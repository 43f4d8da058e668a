"""From a suspect and the results so far to a verdict, or to the results that are still needed. Pure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from crosswarp.git.history import Commit
from crosswarp.matrix.model import AUDIT, BUILD
from crosswarp.results import Result, Status
from crosswarp.triage.evidence import REPEATS, Evidence, Failure, Mark, obstacle, short, times, trouble
from crosswarp.triage.lost_tests import failing_tests, fate, fewer_run, names_every_failure, not_passed, silenced
from crosswarp.triage.model import Condition, Need, NotRun, Report, Requirement, Revert, State, Verdict
from crosswarp.words import some


class Duty(msgspec.Struct, frozen=True):
    """A step that the revert must not break."""

    variant: str
    step: str
    required: bool
    canary: bool = False


class Trial(msgspec.Struct, frozen=True, kw_only=True):
    """What git says about reverting the suspect."""

    applies: Condition
    unreleased: Condition
    revert: Revert | None = None
    under_head_matrix: str | None = None
    """The revert with HEAD's matrix.yaml put back; the revert itself unless it changes that file."""
    objection: Condition | None = None
    """Against condition 4, whatever the step then does."""
    drivers_read: bool = False
    """Whether `objection` covers the files that drive the tests. It doesn't in the cases of the first release."""
    duties: tuple[Duty, ...] = ()


class Case(msgspec.Struct, frozen=True, kw_only=True):
    failure: Failure
    head: str
    suspect: Commit
    changes_matrix: bool = False
    trial: Trial | None = None
    """Made only for a confirmed culprit."""


@dataclass
class _Answer:
    state: State
    evidence: str
    needs: list[Need] = field(default_factory=list)
    not_run: list[NotRun] = field(default_factory=list)


def decide(report: Report, case: Case, evidence: Evidence) -> Report:
    """`report` with its verdict. `missing` holds what the first open condition waits for."""
    answers = _answers(case, evidence)
    conditions = tuple(Condition(rule, answer.state, answer.evidence) for rule, answer in answers.items())
    report = replace(report, conditions=conditions, missing=(), culprit=None, commit=None, revert=None)
    if flake := evidence.flake(case.failure):
        return unsteady(report, case.failure, flake)
    open_ = [condition for condition in conditions if condition.state is not State.HOLDS]
    failed = [condition for condition in open_ if condition.state is State.FAILS]
    name = short(case.suspect.hash)
    if open_ and open_[0].rule <= Requirement.PARENT_PASSES:
        reason = f"{name} is suspected, but not confirmed: {open_[0].evidence}"
        needs = tuple(answers[open_[0].rule].needs)
        return replace(report, verdict=Verdict.INCONCLUSIVE, reason=reason, missing=needs, remaining=(case.suspect,))
    report = replace(
        report,
        culprit=case.suspect.hash,
        commit=case.suspect,
        good=case.suspect.parents[0],
        remaining=(),
        revert=case.trial and case.trial.revert,
        missing=tuple(need for answer in answers.values() for need in answer.needs),
        not_run=tuple(answers[Requirement.BREAKS_NOTHING].not_run) or report.not_run,
    )
    if failed:
        reason = f"{name} broke it, but don't revert: {'; '.join(condition.evidence for condition in failed)}"
        return replace(report, verdict=Verdict.FIX_FORWARD, reason=reason)
    if open_:
        reason = f"{name} broke it, but its revert is not verified: {open_[0].evidence}"
        return replace(report, verdict=Verdict.INCONCLUSIVE, reason=reason)
    reason = f"{name} broke it; reverting it on {short(case.head)} fixes it, and breaks no required step"
    return replace(report, verdict=Verdict.REVERT_VERIFIED, reason=reason)


def unsteady(report: Report, failure: Failure, passed: Result) -> Report:
    where = f"on the inputs of {short(passed.commit or report.head)}, in one environment"
    if failure.is_memory:
        return replace(report, verdict=Verdict.INFRASTRUCTURE, reason=f"it runs out of memory only at times, {where}")
    return replace(report, verdict=Verdict.FLAKY, reason=f"it both passed and failed {where}")


def _answers(case: Case, evidence: Evidence) -> dict[Requirement, _Answer]:
    answers = {rule: _Answer(State.UNKNOWN, "not tried") for rule in Requirement}
    answers[Requirement.REPEATS] = _repeats(case, evidence)
    answers[Requirement.PARENT_PASSES] = _parent_passes(case, evidence)
    if trial := case.trial:
        for condition in (trial.applies, trial.unreleased):
            answers[condition.rule] = _Answer(condition.state, condition.evidence)
        if trial.revert:
            answers[Requirement.FIXES] = fixes = _fixes(case, trial, trial.revert.commit, evidence)
            if fixes.state is State.HOLDS:
                answers[Requirement.BREAKS_NOTHING] = _breaks_nothing(case, trial, trial.revert, evidence)
    return answers


def _steady(failure: Failure, evidence: Evidence, commit: str, name: str, mark: Mark, count: int) -> _Answer:
    """Whether the step gives `mark` at this commit `count` times, and never anything else."""
    results = evidence.of(commit, failure.variant, failure.step)
    telling = [r for r in results if failure.is_told_by(r) and not r.cached]
    if mark is Mark.SAME and failure.step == BUILD:  # a parallel build may meet another of its errors first
        others = [result for result in telling if failure.mark(result) is Mark.OTHER]
        telling = [r for r in telling if r not in others or len(others) > REPEATS]
    for result in telling:
        if (seen := failure.mark(result)) is not mark:
            how = {Mark.PASSES: "passes", Mark.SAME: "fails in the same way"}
            return _Answer(State.FAILS, f"{name} {how.get(seen, f'fails for another reason ({trouble(result)})')}")
    if len(telling) >= count:
        how_often = times(len(telling))
        done = f"passed {how_often}, uncached" if mark is Mark.PASSES else f"failed {how_often}, with the same cause"
        return _Answer(State.HOLDS, f"{name} {done}")
    why = f": {trouble(stuck)}" if (stuck := obstacle(results, failure)) else ""
    need = Need(commit, failure.variant, failure.step, fresh=True)
    return _Answer(State.UNKNOWN, f"{name} has {len(telling)} of the {count} results that it needs{why}", [need])


def _repeats(case: Case, evidence: Evidence) -> _Answer:
    suspect = case.suspect.hash
    return _steady(case.failure, evidence, suspect, short(suspect), Mark.SAME, max(2, case.failure.repeats))


def _one_environment(failure: Failure, evidence: Evidence, *commits: str) -> bool:
    results = [result for commit in commits for result in evidence.of(commit, failure.variant, failure.step)]
    return len({(r.environment.id, r.device) for r in results if r.environment and r.step == failure.step}) <= 1


def _parent_passes(case: Case, evidence: Evidence) -> _Answer:
    failure, parent = case.failure, case.suspect.parents[0]
    answer = _steady(failure, evidence, parent, f"its parent {short(parent)}", Mark.PASSES, failure.repeats)
    if answer.state is not State.HOLDS or _one_environment(failure, evidence, parent, case.suspect.hash):
        return answer
    if case.changes_matrix:
        return _Answer(State.HOLDS, f"{answer.evidence}; the culprit itself changes the environment, in matrix.yaml")
    return _Answer(State.UNKNOWN, "the environment changed between its runs and its parent's")


def _fixes(case: Case, trial: Trial, revert: str, evidence: Evidence) -> _Answer:
    if trial.objection and trial.objection.state is State.FAILS:
        return _Answer(State.FAILS, trial.objection.evidence)
    failure, pinned = case.failure, trial.under_head_matrix or revert
    names = {pinned: "reverted HEAD, under HEAD's matrix.yaml,", revert: "reverted HEAD"}
    if failure.is_of_tests and not trial.drivers_read:
        return _Answer(State.UNKNOWN, "an older crosswarp did not see whether the failing test ran; run triage again")
    for commit, name in names.items():
        lost = _loses_failing_test(case, commit, evidence)
        if lost:
            return lost
        answer = _steady(failure, evidence, commit, name, Mark.PASSES, failure.repeats)
        if answer.state is not State.HOLDS:
            return answer
    if not _one_environment(failure, evidence, case.head, pinned):
        return _Answer(State.UNKNOWN, "the environment changed between the runs on HEAD and on reverted HEAD")
    if trial.objection:
        return _Answer(State.UNKNOWN, trial.objection.evidence)
    failing = failing_tests(evidence.showing(failure, case.head))
    if failing:
        answer.evidence += f"; {some(failing, 3)} ran and passed each time"
    return answer


def _loses_failing_test(case: Case, revert: str, evidence: Evidence) -> _Answer | None:
    """Detect a revert on which the step stops failing because the failing test no longer runs."""
    failure = case.failure
    failed = evidence.showing(failure, case.head)
    failing = failing_tests(failed)
    unnamed = [result for result in failed if not names_every_failure(result)]
    for result in evidence.of(revert, failure.variant, failure.step):
        ran_no_test = result.status is Status.NOT_RUN and result.tests is not None
        if not result.status.is_good and not ran_no_test:
            continue
        lost = not_passed(failing, result)
        if lost:
            # If some of them do pass, the revert may be right, and the others may be the culprit's own new tests.
            # If the result names no test, it may only have lost its names on the way here.
            state = State.UNKNOWN
            if lost == failing and result.tests and result.tests.by_name:
                state = State.FAILS
            return _Answer(state, f"on reverted HEAD, the failing test {fate(lost, result)}")
        for before in unnamed:
            fewer = fewer_run(before, result)
            if fewer:
                return _Answer(State.UNKNOWN, f"the failing test may not run on reverted HEAD, where {fewer}")
    return None


def _loses_passing_tests(case: Case, duty: Duty, revert: Revert, evidence: Evidence) -> _Answer | None:
    """Detect a step that stays green on the revert, but without tests that pass at HEAD."""
    results = evidence.of(revert.commit, duty.variant, duty.step)
    ran = [r for r in results if r.status is Status.PASSED or (r.status is Status.NOT_RUN and r.tests)]
    if not ran or duty.step in (BUILD, AUDIT):
        return None
    after = max(ran, key=lambda result: (result.status is Status.PASSED, result.time))
    what = f"{duty.variant} {duty.step}"
    at_head = evidence.of(case.head, duty.variant, duty.step)
    compared = [result for result in at_head if result.tests or result.status not in (Status.NOT_RUN, Status.ERROR)]
    if not compared:
        # Only a skip is worth another run on a second machine.
        runs_here = all(result.status is not Status.NOT_RUN for result in results)
        if after.status is Status.PASSED and after.tests and (runs_here or after.tests.skipped):
            why = f"{what} gives {after.tests.tally} on reverted HEAD, and has no result at HEAD to compare"
            return _Answer(State.UNKNOWN, why, [Need(case.head, duty.variant, duty.step)])
        return None
    for before in compared:
        lost = silenced(before, after, revert.patch)
        if lost:
            return _Answer(State.UNKNOWN, f"{what} may lose tests that pass at HEAD: on reverted HEAD, {lost}")
    return None


def _outcome(results: Sequence[Result]) -> Result | None:
    """A failure if there is one, else a pass."""
    failures = (result for result in results if result.status is Status.FAILED)
    return next(failures, None) or next((result for result in results if result.status.is_good), None)


def _breaks_nothing(case: Case, trial: Trial, revert: Revert, evidence: Evidence) -> _Answer:
    answer = _Answer(State.HOLDS, "")
    found: dict[State, list[str]] = {state: [] for state in State}
    passed = 0
    for duty in trial.duties:
        results = evidence.of(revert.commit, duty.variant, duty.step)
        lost = _loses_passing_tests(case, duty, revert, evidence)
        if lost and not duty.canary:
            found[lost.state].append(lost.evidence)
            answer.needs += lost.needs
        if duty.canary:
            answer.not_run.append(NotRun(duty.variant, duty.step, "a canary never blocks"))
        elif not (outcome := _outcome(results)):
            why = trouble(results[-1]) if results else "not tried"
            answer.not_run.append(NotRun(duty.variant, duty.step, why))
            if duty.required or not obstacle(results):
                answer.needs.append(Need(revert.commit, duty.variant, duty.step))
                found[State.UNKNOWN].append(f"{duty.variant} {duty.step} has no result on reverted HEAD ({why})")
        elif outcome.status is Status.MEASURED:
            answer.not_run.append(NotRun(duty.variant, duty.step, f"it ran, with no verdict: {trouble(outcome)}"))
            before = (r for _, _, earlier in _before(case, duty.variant, duty.step, evidence) for r in earlier)
            if duty.required and any(result.status is Status.PASSED for result in before):
                what = f"{duty.variant} {duty.step} passes without the revert, and has no verdict on reverted HEAD"
                found[State.UNKNOWN].append(f"{what} ({trouble(outcome)})")
        elif outcome.status is Status.PASSED:
            passed += 1
        elif outcome.step == duty.step or not _is_blamed(case, duty.variant, outcome.step, evidence):
            state, text, needs = _judge_failure(case, duty, outcome, evidence)
            found[state].append(text)
            answer.needs += needs
    for state in (State.FAILS, State.UNKNOWN):
        if found[state]:
            return _Answer(state, _some(found[state]), answer.needs * (state is State.UNKNOWN), answer.not_run)
    answer.evidence = "; ".join([f"{passed} of {len(trial.duties)} steps passed on reverted HEAD", *found[State.HOLDS]])
    return answer


def _before(case: Case, variant: str, step: str, evidence: Evidence) -> Iterator[tuple[str, str, Sequence[Result]]]:
    for commit, name in ((case.head, "HEAD"), (case.suspect.parents[0], "the culprit's parent")):
        yield commit, name, evidence.of(commit, variant, step)


def _is_blamed(case: Case, variant: str, step: str, evidence: Evidence) -> bool:
    return any(r.status.is_good for _, _, results in _before(case, variant, step, evidence) for r in results)


def _judge_failure(case: Case, duty: Duty, failed: Result, evidence: Evidence) -> tuple[State, str, list[Need]]:
    """A step that fails on reverted HEAD is excused only if it fails without the revert, and without the culprit."""
    what = f"{duty.variant} {duty.step} fails on reverted HEAD ({trouble(failed)})"
    needs = []
    for commit, name, results in _before(case, duty.variant, duty.step, evidence):
        if any(result.status.is_good for result in results):
            return State.FAILS, f"{what}, and passes at {name}", []
        if not _outcome(results):
            needs.append(Need(commit, duty.variant, duty.step))
    if needs:
        return State.UNKNOWN, f"{what}, and has no result at {short(needs[0].commit)} to compare", needs
    return State.HOLDS, f"{duty.variant} {duty.step} fails there, as it does at HEAD and at the culprit's parent", []


def _some(texts: Sequence[str], most: int = 3) -> str:
    return "; ".join([*texts[:most], *([f"and {len(texts) - most} more"] if len(texts) > most else [])])
