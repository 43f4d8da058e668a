import pytest
from msgspec.structs import replace

from crosswarp.github.client import GitHubError
from crosswarp.github.record import IssueRecord, RecordedFailure
from crosswarp.results import Status
from crosswarp.test_results.model import Cases, CaseStatus
from crosswarp.triage.model import Revert, Verdict
from tests.github.repository import ACTIONS
from tests.github.server import TOKEN, Fault
from tests.reports.samples import NASTY, cause, report, result

BOTH = ("cuda12.4", "rocm6.4")
WRITES = ("issues/create", "issues/update", "issues/create-comment")


@pytest.mark.parametrize("fault", [None, {}, {"takes_effect": True}, {"status": 502, "takes_effect": True}])
def test_an_issues_whole_life(server, publish, project, fault):
    """With a fault, each kind of write meets it once a night."""

    def night(make_reports, passing=()):
        head = project.commit()
        server.faults = [Fault(operation, **fault) for operation in WRITES if fault is not None]
        lines = publish(make_reports(head), [result(head, variant) for variant in passing])
        assert len(server.issues) == 1
        return [line.split()[0] for line in lines], server.issues[0]["state"], len(server.comments)

    assert night(lambda head: [report(head, verdict=Verdict.INCONCLUSIVE)]) == (["opened"], "open", 0)
    assert night(lambda head: [report(head, variants=BOTH, culprit=head)]) == (["updated"], "open", 0)
    assert server.issues[0]["title"] == "build fails on cuda12.4, rocm6.4: 'CUBLAS_DEFAULT_MATH' was not declared"
    assert night(lambda head: []) == (["no"], "open", 0)
    assert night(lambda head: [], ["cuda12.4"]) == (["partly"], "open", 0)
    assert "pass on `main`: `rocm6.4 build`." in server.issues[0]["body"]
    assert night(lambda head: [], ["rocm6.4"]) == (["closed"], "closed", 1)
    assert "## `fix-forward`" in server.issues[0]["body"]
    assert night(lambda head: [], BOTH) == ([], "closed", 1)
    assert night(lambda head: [report(head)]) == (["reopened"], "open", 2)
    assert night(lambda head: [], BOTH) == (["closed"], "closed", 3)


def test_one_issue_for_each_cause(server, publish, project):
    head = project.commit()
    publish([report(head), report(head, step="smoke", variants=("cpu",)), report(head, cause=cause("another"))])
    assert [issue["body"].count("## `fix-forward`") for issue in server.issues] == [2, 1]


def test_only_a_real_pass_closes(server, publish, project):
    older = project.commit()
    project.git("checkout", "-q", "--detach")
    beside = project.commit("on another line of history")
    project.git("checkout", "-q", "main")
    head = project.commit("breaks")
    earlier_pass = result(head)
    publish([report(head)])
    newer = project.commit()
    for results in (
        *([result(newer, status=status)] for status in Status if not status.is_good),
        *([result(commit)] for commit in (older, beside, None, "f" * 40)),
        [result(newer, dirty=True)],
        [result(newer, variant="cpu"), result(newer, step="smoke")],
        [result(head, cached=True)],
        [earlier_pass],
        [result(newer, time=2, status=Status.FAILED), result(newer, time=1)],
    ):
        publish([], results)
        assert server.issues[0]["state"] == "open", results
    publish([], [result(head)])
    assert server.issues[0]["state"] == "closed"


def test_a_pass_that_skips_the_failing_test_closes_nothing(server, publish, project):
    def ending(commit, status, test):
        cases = Cases.count([("test_a", CaseStatus.PASSED), *test, (f"test_login[{TOKEN}]", CaseStatus(status))])
        return [result(commit, step="unit", status=status, tests=cases)]

    head = project.commit()
    publish([report(head, step="unit")], ending(head, Status.FAILED, [("test_b", CaseStatus.FAILED)]))
    (failure,) = IssueRecord.read(server.issues[0]["body"].partition("\n")[0]).failures
    assert failure.tests == ("test_b",)
    for test in ([("test_b", CaseStatus.SKIPPED)], []):
        publish([], ending(project.commit(), Status.PASSED, test))
        assert server.issues[0]["state"] == "open"
    publish([], ending(project.commit(), Status.PASSED, [("test_b", CaseStatus.PASSED)]))
    assert server.issues[0]["state"] == "closed"


def test_a_detached_head_off_the_default_branch_closes_nothing(server, publish, project, monkeypatch):
    publish([report(project.commit())])
    monkeypatch.delenv("GITHUB_REF_NAME", raising=False)
    project.git("checkout", "-q", "--detach")
    with pytest.raises(GitHubError, match="is not on main"):
        publish([], [result(project.commit("a fix that was never merged"))])
    assert server.issues[0]["state"] == "open"


def test_timings_with_no_verdict_answer_a_crash_but_no_slowdown(server, publish, project):
    head = project.commit()
    publish([report(head, step="perf"), report(head, step="perf", cause=replace(cause("slow"), rule="slower"))])
    publish([], [result(project.commit(), step="perf", status=Status.MEASURED)])
    assert [issue["state"] for issue in server.issues] == ["closed", "open"]


def test_a_variant_that_did_not_run_stays_on_the_issue(server, publish, project):
    publish([report(project.commit(), variants=BOTH)])
    publish([report(project.commit())])
    publish([], [result(project.commit())])
    assert server.issues[0]["state"] == "open"


def test_an_old_run_neither_overwrites_nor_reopens(server, publish, project):
    first, second, third = (project.commit(name) for name in "abc")
    publish([report(second)])
    publish([report(first, reason="stale")])
    publish([], [result(third)])
    publish([report(second, reason="stale")])
    assert server.issues[0]["state"] == "closed"
    assert "stale" not in server.issues[0]["body"]


def test_branches_keep_apart(server, publish, project, monkeypatch):
    publish([report(project.commit())])
    monkeypatch.setenv("GITHUB_REF_NAME", "topic")
    publish([], [result(project.commit())])
    publish([report(project.commit())])
    assert [issue["state"] for issue in server.issues] == ["open", "open"]


def test_a_detached_head_stands_for_the_default_branch(server, publish, project):
    publish([report(project.commit())])
    fixed = project.commit()
    project.git("checkout", "-q", "--detach")
    publish([], [result(fixed)])
    assert server.issues[0]["state"] == "closed"


@pytest.mark.parametrize(("reason", "state"), [("completed", "open"), ("not_planned", "closed")])
def test_an_issue_that_a_person_edited_and_closed(server, publish, project, reason, state):
    publish([report(project.commit())])
    issue = server.issues[0]
    issue.update(state="closed", state_reason=reason, body=issue["body"].replace("\n", "\r\n"))
    publish([report(project.commit())])
    assert [issue["state"] for issue in server.issues] == [state]


def test_only_our_own_markers_count(server, publish, project):
    head = project.commit()
    failure = RecordedFailure("build", ("rocm6.4",), head, 0)
    marker = IssueRecord(fingerprint=cause().fingerprint, branch="main", failures=(failure,)).marker
    server.filters_by_creator = False
    server.add_issue("a stranger's", marker, "stranger")
    server.add_issue("a quote", f"Quoting:\n{marker}", ACTIONS)
    server.add_issue("a pull request", marker, ACTIONS, pull_request={})
    server.add_issue("damaged", marker.replace("ey", "!"), ACTIONS)
    before = [dict(issue) for issue in server.issues]
    assert publish([report(head)]) == ["opened https://github.invalid/issues/5"]
    assert publish([], [result(project.commit())]) == ["closed https://github.invalid/issues/5"]
    assert server.issues[:4] == before


def test_what_is_no_failure_of_the_branch_opens_nothing(server, publish, project):
    head = project.commit()
    publish([report(head, verdict=Verdict.ALREADY_FIXED), report(head, cause=None)])
    publish([report(head)], [result(head, status=Status.FAILED, dirty=True)])
    assert not server.issues


def test_a_huge_hostile_report_fits_and_stays_text(server, publish, project):
    words = f"{NASTY} {TOKEN} \U0001f600" * 5000
    variants = tuple(f"cuda12.4-torch2.{number}" for number in range(256))
    revert = Revert(commit="0" * 40, message="", patch=words)
    huge = report(project.commit(), variants=variants, reason=words, cause=replace(cause(words), excerpt=words))
    publish([replace(huge, revert=revert, step=step) for step in ("build", "smoke", "accuracy")])
    (issue,) = server.issues
    assert "left out for length" in issue["body"]
    assert TOKEN not in issue["title"] + issue["body"]
    assert not any(word in issue["title"] for word in ("@octocat", "#12", "GH-3"))


def test_a_pull_request_gets_one_comment_and_no_issue(server, publish, project, monkeypatch):
    monkeypatch.setenv("GITHUB_REF", "refs/pull/7/merge")
    head = project.commit()
    for _ in range(101):
        server.add_comment(7, "<!-- crosswarp results -->\nforged", "stranger")
    assert publish([]) == []
    server.faults = [Fault("issues/create-comment", takes_effect=True)]
    publish([report(head, reason="First")])
    publish([report(head, reason="Second", verdict=Verdict.REVERT_VERIFIED, culprit=head)], revert_pr=True)
    (ours,) = server.comments[101:]
    assert "Second" in ours["body"]
    assert not server.issues
    publish([])
    assert "no failure" in ours["body"]
