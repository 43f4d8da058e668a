"""The decision as a pure function: recorded results in, a verdict out. No git, and no builds."""

import itertools

import pytest
from msgspec.structs import replace

from crosswarp.explain.cause import CauseKind, make_cause
from crosswarp.git.history import Commit
from crosswarp.results import Result, Status
from crosswarp.runtimes.model import Environment, RuntimeName
from crosswarp.test_results.model import Cases, CaseStatus
from crosswarp.triage.case import Case, ProtectedStep, Trial
from crosswarp.triage.decision import decide
from crosswarp.triage.evidence import Evidence, Failure
from crosswarp.triage.model import Condition, Need, NotRun, Report, Requirement, Revert, State, Verdict
from tests.triage.histories import states

HEAD, CULPRIT, PARENT, REVERT, PINNED = "head", "culprit", "parent", "revert", "pinned"
COMPILE_ERROR = make_cause(CauseKind.COMPILE, "expected a semicolon", file="a.c")
OTHER_ERROR = make_cause(CauseKind.COMPILE, "too many braces", file="b.c")
TEST_FAILURE = make_cause(CauseKind.TEST, "assert 3 == 2", file="test_a.py")
NO_MEMORY = make_cause(CauseKind.INFRASTRUCTURE, "out of memory", rule="out-of-memory")
NO_DISK = make_cause(CauseKind.INFRASTRUCTURE, "the disk is full", rule="disk-full")


def cases(**statuses):
    return Cases.count((name, CaseStatus(status)) for name, status in statuses.items())


def environment(name):
    return Environment(id=name, runtime=RuntimeName.HOST)


class Record:
    """All the evidence for a verified revert of a failure on `red`. Each test changes one part of it."""

    def __init__(self, step="build", cause=COMPILE_ERROR):
        self.failure = Failure(variant="red", step=step, cause=cause)
        self.changes_matrix = False
        self.trial = Trial(
            applies=Condition(Requirement.APPLIES, State.HOLDS, "it applies"),
            unreleased=Condition(Requirement.UNRELEASED, State.HOLDS, "no tag holds it"),
            revert=Revert(commit=REVERT, message="Revert", patch=""),
            under_head_matrix=REVERT,
            drivers_read=True,
            duties=(ProtectedStep("red", step, required=True),),
        )
        self.results = {}
        failed = {"status": Status.FAILED, "cause": cause}
        passed = {"status": Status.PASSED}
        runs = 1
        if cause is TEST_FAILURE:
            failed["tests"] = cases(test_a="failed", test_b="passed")
            passed["tests"] = cases(test_a="passed", test_b="passed")
        if cause is not COMPILE_ERROR:
            runs = 3
        self.set(HEAD, runs=runs, **failed)
        self.set(CULPRIT, runs=max(runs, 2), **failed)
        self.set(PARENT, runs=runs, **passed)
        self.set(REVERT, runs=runs, **passed)

    def set(self, commit, status, *, runs=1, variant="red", step=None, **fields):
        """Replace a step's results at a commit."""
        self.results[commit, variant, step or self.failure.step] = []
        self.add(commit, status, runs=runs, variant=variant, step=step, **fields)

    def add(self, commit, status, *, runs=1, variant="red", step=None, **fields):
        step = step or self.failure.step
        fields.setdefault("environment", environment("usual"))
        result = Result(commit=commit, variant=variant, step=step, status=status, **fields)
        self.results[commit, variant, step] += [result] * runs

    def guard(self, step, *, required=True, canary=False, **results):
        """Have the revert answer for a step of `blue`, which has these results, by commit."""
        duties = (*self.trial.duties, ProtectedStep("blue", step, required, canary))
        self.trial = replace(self.trial, duties=duties)
        for commit, fields in results.items():
            self.set(commit, variant="blue", step=step, **fields)

    def decide(self, report=None):
        draft = Report(id="x", variants=("red",), step="x", verdict=Verdict.INCONCLUSIVE, reason="", head=HEAD)
        suspect = Commit(hash=CULPRIT, subject="Break", author="A", parents=(PARENT,))
        case = Case(
            failure=self.failure, head=HEAD, suspect=suspect, changes_matrix=self.changes_matrix, trial=self.trial
        )
        return decide(report or draft, case, Evidence(itertools.chain(*self.results.values())))


PASS = {"status": Status.PASSED}
FAIL = {"status": Status.FAILED, "cause": OTHER_ERROR}
NO_GPU = {"status": Status.NOT_RUN, "reason": "no GPU"}


@pytest.fixture
def build():
    return Record()


@pytest.fixture
def check():
    return Record("unit", TEST_FAILURE)


def assert_verdict(record, verdict, conditions, reason):
    report = record.decide()
    assert (report.verdict, states(report)) == (verdict, conditions)
    assert reason in report.reason
    return report


def test_a_verified_revert(build):
    report = assert_verdict(build, "revert-verified", "HHHHHH", "reverting it on head fixes it")
    assert (report.culprit, report.good, report.revert.commit, report.missing) == (CULPRIT, PARENT, REVERT, ())


def test_a_verified_revert_names_the_test_that_now_passes(check):
    report = assert_verdict(check, "revert-verified", "HHHHHH", "culprit broke it")
    assert report.conditions[3].evidence == "reverted HEAD passed 3 times, uncached; test_a ran and passed each time"


def test_deciding_again_withdraws_an_earlier_verdict(build):
    verified = build.decide()
    build.set(PARENT, **FAIL)
    report = build.decide(verified)
    assert (report.verdict, report.culprit, report.commit, report.revert) == ("inconclusive", None, None, None)


@pytest.mark.parametrize("commit", [CULPRIT, PARENT, REVERT])
@pytest.mark.parametrize("kind", ["build", "check"])
def test_one_result_too_few_is_asked_for(request, kind, commit):
    record = request.getfixturevalue(kind)
    step = record.failure.step
    record.results[commit, "red", step].pop()
    report = record.decide()
    assert (report.verdict, report.missing) == ("inconclusive", (Need(commit, "red", step, fresh=True),))
    assert (report.culprit == CULPRIT) is (commit == REVERT)


@pytest.mark.parametrize(("commit", "conditions"), [(PARENT, "H?HHHH"), (REVERT, "HHH??H")])
def test_a_cached_pass_does_not_count(build, commit, conditions):
    build.set(commit, Status.PASSED, cached=True)
    assert_verdict(build, "inconclusive", conditions, "has 0 of the 1 results")


@pytest.mark.parametrize("commit", [HEAD, CULPRIT])
def test_a_pass_on_the_inputs_that_failed_is_flaky(check, commit):
    check.add(commit, Status.PASSED)
    report = check.decide()
    assert (report.verdict, report.culprit, report.revert) == ("flaky", None, None)
    assert f"on the inputs of {commit}" in report.reason


def test_two_commits_with_one_cache_key_that_disagree_are_flaky(build):
    build.add(CULPRIT, Status.FAILED, cause=COMPILE_ERROR, key="same")
    build.add(PARENT, Status.PASSED, key="same")
    assert build.decide().verdict == "flaky"


def test_memory_that_runs_out_only_at_times_is_the_machines_fault():
    record = Record("build", NO_MEMORY)
    assert record.decide().verdict == "revert-verified"
    record.add(CULPRIT, Status.PASSED)
    assert_verdict(record, "infrastructure", "FHHHHH", "runs out of memory only at times")


def test_a_suspect_that_fails_for_another_reason(check):
    check.add(CULPRIT, **FAIL)
    report = assert_verdict(check, "inconclusive", "FHHHHH", "fails for another reason (too many braces)")
    assert (report.culprit, [commit.hash for commit in report.remaining]) == (None, [CULPRIT])


@pytest.mark.parametrize(("others", "verdict"), [(3, "revert-verified"), (4, "inconclusive")])
def test_a_parallel_build_may_meet_another_error_first_a_few_times(build, others, verdict):
    build.add(CULPRIT, runs=others, **FAIL)
    assert build.decide().verdict == verdict


def test_a_parent_that_fails_too(build):
    build.set(PARENT, Status.FAILED, cause=COMPILE_ERROR)
    assert_verdict(build, "inconclusive", "HFHHHH", "its parent parent fails in the same way")


def test_a_parent_on_which_the_machine_fails(build):
    build.set(PARENT, Status.ERROR, runs=2, cause=NO_DISK)
    assert_verdict(build, "inconclusive", "H?HHHH", "the disk is full")


def test_a_parent_that_passed_in_another_environment(build):
    build.set(PARENT, Status.PASSED, environment=environment("older"))
    assert_verdict(build, "inconclusive", "H?HHHH", "the environment changed between its runs and its parent's")
    build.changes_matrix = True
    assert build.decide().verdict == "revert-verified"


def test_a_culprit_whose_revert_is_not_made_yet(build):
    build.trial = None
    assert assert_verdict(build, "inconclusive", "HH????", "not tried").culprit == CULPRIT


@pytest.mark.parametrize(
    ("state", "verdict", "letter"), [(State.FAILS, "fix-forward", "F"), (State.UNKNOWN, "inconclusive", "?")]
)
class TestWhatGitSays:
    def test_the_revert_does_not_apply(self, build, state, verdict, letter):
        build.trial = replace(build.trial, applies=Condition(Requirement.APPLIES, state, "conflict"), revert=None)
        assert_verdict(build, verdict, f"HH{letter}??H", "conflict")

    def test_a_release(self, build, state, verdict, letter):
        build.trial = replace(build.trial, unreleased=Condition(Requirement.UNRELEASED, state, "in v1.1"))
        assert_verdict(build, verdict, f"HHHHH{letter}", "in v1.1")

    def test_an_objection_outweighs_a_pass(self, check, state, verdict, letter):
        check.trial = replace(check.trial, objection=Condition(Requirement.FIXES, state, "it edits the test"))
        assert_verdict(check, verdict, f"HHH{letter}?H", "it edits the test")


def test_a_failed_condition_outranks_an_earlier_unknown_one(build):
    build.set(REVERT, **NO_GPU)
    build.trial = replace(build.trial, unreleased=Condition(Requirement.UNRELEASED, State.FAILS, "in v1.1"))
    assert_verdict(build, "fix-forward", "HHH??F", "don't revert: in v1.1")


@pytest.mark.parametrize(("cause", "said"), [(COMPILE_ERROR, "in the same way"), (OTHER_ERROR, "for another reason")])
def test_a_revert_that_still_fails(build, cause, said):
    build.set(REVERT, Status.FAILED, cause=cause)
    assert_verdict(build, "fix-forward", "HHHF?H", f"reverted HEAD fails {said}")


def test_a_revert_that_passes_only_under_its_own_matrix(build):
    build.trial = replace(build.trial, under_head_matrix=PINNED)
    build.set(PINNED, Status.FAILED, cause=COMPILE_ERROR)
    assert_verdict(build, "fix-forward", "HHHF?H", "under HEAD's matrix.yaml, fails")


def test_a_revert_that_passed_in_another_environment(build):
    build.set(REVERT, Status.PASSED, environment=environment("newer"))
    assert_verdict(build, "inconclusive", "HHH??H", "between the runs on HEAD and on reverted HEAD")


def test_a_case_from_before_the_tests_were_compared(check):
    check.trial = replace(check.trial, drivers_read=False)
    assert_verdict(check, "inconclusive", "HHH??H", "an older crosswarp")


@pytest.mark.parametrize(
    ("tests", "verdict", "said"),
    [
        (cases(test_a="skipped", test_b="passed"), "fix-forward", "test_a is skipped"),
        (cases(test_b="passed"), "fix-forward", "test_a does not run"),
        (Cases(passed=2), "inconclusive", "test_a does not run"),
        (None, "inconclusive", "test_a does not run"),
    ],
)
def test_the_failing_test_must_run_on_the_revert(check, tests, verdict, said):
    check.set(REVERT, Status.PASSED, runs=3, tests=tests)
    report = check.decide()
    assert (report.verdict, said in report.reason) == (verdict, True)


def test_only_some_of_the_failing_tests_run_on_the_revert(check):
    check.set(HEAD, Status.FAILED, cause=TEST_FAILURE, tests=cases(test_a="failed", test_new="failed"))
    assert_verdict(check, "inconclusive", "HHH??H", "test_new does not run")


def test_a_runner_that_only_counts_must_run_as_many_tests(check):
    check.set(HEAD, Status.FAILED, cause=TEST_FAILURE, tests=Cases(passed=1, failed=1))
    check.set(REVERT, Status.PASSED, runs=3, tests=Cases(passed=2))
    assert check.decide().verdict == "revert-verified"
    check.set(REVERT, Status.PASSED, runs=3, tests=Cases(passed=1))
    assert_verdict(check, "inconclusive", "HHH??H", "the tests go from 1 failed, 1 passed")


@pytest.mark.parametrize(("passes_at", "said"), [(HEAD, "passes at HEAD"), (PARENT, "passes at the culprit's parent")])
def test_a_revert_that_breaks_another_step(build, passes_at, said):
    build.guard("build", **{HEAD: FAIL, PARENT: FAIL, REVERT: FAIL, passes_at: PASS})
    assert assert_verdict(build, "fix-forward", "HHHHFH", said).missing == ()


def test_a_step_that_was_broken_all_along_is_excused(build):
    build.guard("build", head=FAIL, revert=FAIL)
    report = assert_verdict(build, "inconclusive", "HHHH?H", "has no result at parent to compare")
    assert report.missing == (Need(PARENT, "blue", "build"),)
    build.set(PARENT, variant="blue", **FAIL)
    assert build.decide().verdict == "revert-verified"


def test_a_broken_build_is_blamed_once_and_not_for_each_of_its_checks(build):
    build.guard("build", head=PASS, revert=FAIL)
    build.guard("unit", head=PASS)
    assert "blue unit" not in assert_verdict(build, "fix-forward", "HHHHFH", "blue build fails").reason


def test_a_canary_never_blocks(build):
    build.guard("build", canary=True, head=PASS, revert=FAIL)
    report = build.decide()
    assert (report.verdict, report.not_run) == ("revert-verified", (NotRun("blue", "build", "a canary never blocks"),))


@pytest.mark.parametrize(
    ("required", "results", "verdict"),
    [
        (True, {REVERT: NO_GPU}, "inconclusive"),
        (False, {}, "inconclusive"),
        (False, {REVERT: NO_GPU}, "revert-verified"),
    ],
)
def test_a_step_with_no_result_on_the_revert(build, required, results, verdict):
    build.guard("gpu", required=required, **results)
    report = build.decide()
    assert (report.verdict, [item.step for item in report.not_run]) == (verdict, ["gpu"])
    assert (Need(REVERT, "blue", "gpu") in report.missing) is (verdict == "inconclusive")


def test_timings_with_no_verdict_do_not_replace_a_pass(build):
    build.guard("speed", head=PASS, revert={"status": Status.MEASURED})
    assert_verdict(build, "inconclusive", "HHHH?H", "has no verdict on reverted HEAD")


@pytest.mark.parametrize(
    ("lost", "patch", "verdict"),
    [
        ("test_b", "", "inconclusive"),
        ("test_b", "-def test_b():\n", "revert-verified"),
        ("t.py::test_b[bf16-1]", '-D = ["a", "bf16"]\n+D = ["a"]\n', "revert-verified"),
        ("t.py::test_b[2-bf16]", '-    "bf16",\n', "revert-verified"),
        ("t.py::test_b[a-1]", '-D = ["a", "bf16"]\n+D = ["a"]\n', "inconclusive"),
    ],
)
def test_a_passing_test_may_go_only_if_the_revert_deletes_it(build, lost, patch, verdict):
    build.trial = replace(build.trial, revert=replace(build.trial.revert, patch=patch))
    at_head = PASS | {"tests": cases(test_a="passed", **{lost: "passed"})}
    build.guard("unit", head=at_head, revert=PASS | {"tests": cases(test_a="passed")})
    assert build.decide().verdict == verdict


def test_tests_on_the_revert_are_compared_with_a_run_at_head(build):
    build.guard("unit", revert=PASS | {"tests": cases(test_a="passed", test_b="skipped")})
    report = assert_verdict(build, "inconclusive", "HHHH?H", "has no result at HEAD to compare")
    assert report.missing == (Need(HEAD, "blue", "unit"),)
