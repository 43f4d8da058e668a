import pytest
from msgspec.structs import replace

from crosswarp.bench.revision import NoBaseline, baseline_commit
from crosswarp.matrix.model import Step
from tests.support import Project

STEP = Step(name="perf", run="", kind="bench", baseline="v1")


@pytest.fixture
def commits(project):
    """v1 - fork - tip on main, and `topic` from fork."""
    found = {"v1": project.commit("v1"), "fork": project.commit("fork")}
    project.git("tag", "v1", found["v1"])
    project.git("checkout", "-qb", "topic")
    found["topic"] = project.commit("topic")
    project.git("checkout", "-q", "main")
    return found | {"tip": project.commit("tip")}


def clone(project, *flags):
    project.git("clone", "-q", *flags, project.root.as_uri(), "../copy")
    return Project(project.root.with_name("copy"))


@pytest.mark.parametrize(
    ("checkout", "expected"),
    [("main", "v1"), ("main~", "v1"), ("topic", "fork"), ("--detach topic", "fork"), ("-b fresh", "tip")],
)
def test_merge_base_on_a_branch_and_else_the_baseline(project, commits, checkout, expected):
    project.git("checkout", "-q", *checkout.split())
    assert baseline_commit(project.root, STEP, ()) == commits[expected]


def test_the_main_branch_is_the_remote_s_whatever_its_name(project, commits):
    project.git("branch", "-m", "trunk")
    copy = clone(project)
    copy.commit("not pushed")
    assert baseline_commit(copy.root, STEP, ()) == commits["v1"]
    copy.git("checkout", "-q", "topic")
    assert baseline_commit(copy.root, STEP, ()) == commits["fork"]


def test_a_pull_request_compares_with_its_target(project, commits, monkeypatch):
    copy = clone(project)
    copy.git("checkout", "-q", "--detach", "origin/topic")
    copy.git("merge", "-q", "--no-edit", "main")
    monkeypatch.setenv("GITHUB_BASE_REF", "topic")
    assert baseline_commit(copy.root, STEP, ()) == commits["topic"]


@pytest.mark.usefixtures("commits")
def test_missing_history_is_named(project, monkeypatch):
    copy = clone(project, "--depth=1", "--no-single-branch", "--no-tags")
    with pytest.raises(NoBaseline, match="'v1' is not a commit"):
        baseline_commit(copy.root, STEP, ())
    copy.git("checkout", "-q", "topic")
    with pytest.raises(NoBaseline, match="shallow"):
        baseline_commit(copy.root, STEP, ())
    monkeypatch.setenv("GITHUB_BASE_REF", "release")
    with pytest.raises(NoBaseline, match="fetch-depth"):
        baseline_commit(copy.root, STEP, ())


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"v1.9": "fork", "1.10.0": "v1"}, "v1"),
        ({"v2.0rc1": "fork"}, "v1"),
        ({"v2.0": "topic"}, "topic"),
        ({"v2.0": "fork", "v3.0": "tip"}, "fork"),
    ],
)
def test_main_compares_with_the_newest_earlier_release(project, commits, tags, expected):
    for tag, place in tags.items():
        project.git("tag", tag, commits[place])
    step = Step(name="perf", run="", kind="bench")
    assert baseline_commit(project.root, step, ["v*", "*.*"]) == commits[expected]
    with pytest.raises(NoBaseline, match="shallow"):
        baseline_commit(clone(project, "--depth=1").root, step, ["v*"])


def test_in_ci_a_commit_of_main_is_not_its_own_baseline(project, commits, monkeypatch):
    monkeypatch.setenv("CI", "true")
    project.git("checkout", "-qb", "staging")
    assert baseline_commit(project.root, STEP, ()) == commits["v1"]


@pytest.mark.parametrize("checkout", ["main", "-b staging"])
def test_an_edit_that_ci_makes_does_not_make_a_release_its_own_baseline(project, commits, monkeypatch, checkout):
    monkeypatch.setenv("CI", "true")
    project.commit(files={"version": "0"})
    project.git("tag", "v2")
    project.git("checkout", "-q", *checkout.split())
    project.write({"version": "2"})
    assert baseline_commit(project.root, replace(STEP, baseline=None), ["v*"]) == commits["v1"]


def test_a_pull_requests_target_is_not_its_own_baseline(project, commits, monkeypatch):
    monkeypatch.setenv("GITHUB_BASE_REF", "main")
    assert baseline_commit(project.root, STEP, ()) == commits["v1"]


def test_in_ci_a_baseline_may_be_a_tag_at_head_but_no_branch(project, commits, monkeypatch):
    monkeypatch.setenv("CI", "true")
    project.git("tag", "v2")
    assert baseline_commit(project.root, replace(STEP, baseline="v2"), ()) == commits["tip"]
    for moving in ("main", "HEAD"):
        with pytest.raises(NoBaseline, match="always the commit under test"):
            baseline_commit(project.root, replace(STEP, baseline=moving), ())
