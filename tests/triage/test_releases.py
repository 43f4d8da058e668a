import pytest

from crosswarp.git.history import CloneHistory
from crosswarp.matrix.model import RELEASE_TAGS
from crosswarp.triage.releases import check_unreleased, recheck_unreleased
from tests.triage.histories import Repository, broken, states

LINES = "".join(f"line {number}\n" for number in range(9))


@pytest.fixture
def culprit(history):
    history.commit("Start", {"file": LINES})
    history.git("tag", "v1.0")
    history.git("branch", "release")
    return history.commit("Break", {"file": LINES.replace("line 5", "broken")})


def condition(history, culprit, patterns=RELEASE_TAGS):
    clone = CloneHistory(history.root, history.root.parent / "scratch")
    found = check_unreleased(clone, *clone.describe(culprit), patterns)
    return found.state, found.evidence


def test_an_earlier_release_and_other_tags_do_not_count(history, culprit):
    history.git("tag", "nightly")
    history.git("switch", "-q", "release")
    history.commit("Another fix", {"other": "1\n"})
    history.git("tag", "v1.1")
    assert condition(history, culprit)[0] == "holds"


def test_the_projects_own_patterns(history, culprit):
    history.git("tag", "-am", "Release", "release/2")
    assert condition(history, culprit, ["release/*"]) == ("fails", "it was released in release/2")


@pytest.mark.parametrize("tag", ["1.1.0", "2025.01", "1.1rc1"])
def test_a_plain_version_is_a_release(history, culprit, tag):
    history.git("tag", tag)
    assert condition(history, culprit) == ("fails", f"it was released in {tag}")


@pytest.mark.parametrize("only_on_the_remote", [False, True])
def test_tags_of_which_none_matches_leave_it_unknown(history, culprit, tmp_path, only_on_the_remote):
    history.git("tag", "-d", "v1.0")
    history.git("tag", "stable")
    if only_on_the_remote:
        history.git("clone", "-q", "--no-tags", ".", str(tmp_path / "copy"))
        history = Repository(tmp_path / "copy")
    state, evidence = condition(history, culprit)
    assert (state, "stable" in evidence, "release-tags" in evidence) == ("unknown", True, True)


def test_a_project_with_no_tag_has_released_nothing(history, culprit):
    history.git("tag", "-d", "v1.0")
    assert condition(history, culprit)[0] == "holds"


@pytest.mark.parametrize(("patterns", "state"), [(RELEASE_TAGS, "unknown"), (["v*"], "holds")])
def test_a_version_in_a_new_style_is_doubted_until_the_project_says(history, culprit, patterns, state):
    history.git("tag", "kernels-1.1")
    assert condition(history, culprit, patterns)[0] == state


@pytest.mark.parametrize(
    ("tag", "state"),
    [("release-2026-12-01", "unknown"), ("r42", "unknown"), ("stable", "unknown"), ("nightly-2026-12-01", "holds")],
)
def test_a_tag_with_no_dotted_number_may_be_a_release_too(history, culprit, tag, state):
    history.git("tag", tag)
    assert condition(history, culprit)[0] == state


@pytest.mark.parametrize(
    ("tag", "picked", "state"),
    [("v1.1", False, "fails"), ("v1.1", True, "fails"), ("kernels-1.2", False, "unknown"), ("nightly", False, None)],
)
def test_a_stored_verdict_is_checked_against_the_remotes_new_tags(history, culprit, tmp_path, tag, picked, state):
    history.git("clone", "-q", ".", str(tmp_path / "copy"))
    if picked:
        history.git("switch", "-q", "release")
        history.commit("Differ", {"other": "1\n"})
        history.git("cherry-pick", culprit)
    history.git("tag", tag)
    clone = CloneHistory(tmp_path / "copy", tmp_path / "scratch")
    found = recheck_unreleased(clone, *clone.describe(culprit), RELEASE_TAGS)
    assert (found and found.state) == state


def test_a_cherry_pick_with_other_context(history, culprit):
    history.git("switch", "-q", "release")
    history.commit("Differ", {"file": "first\n" + LINES.replace("line 3", "changed")})
    history.git("cherry-pick", culprit)
    history.git("tag", "v1.1")
    copy = history.git("rev-parse", "--short=10", "HEAD")
    assert condition(history, culprit) == ("fails", f"it was released in v1.1, as {copy}")


def test_a_cherry_pick_that_was_edited_but_names_its_origin(history, culprit):
    history.git("switch", "-q", "release")
    history.commit(f"Break\n\n(cherry picked from commit {culprit})", {"file": "quite different\n"})
    history.git("tag", "v1.1")
    assert condition(history, culprit)[0] == "fails"


@pytest.mark.parametrize("how", ["tagged", "picked", "squashed"])
def test_a_merge_whose_work_was_released(history, culprit, how):
    tip = history.commit("More", {"more": "1\n"})
    history.git("switch", "-qc", "trunk", "v1.0")
    history.git("merge", "-q", "--no-ff", "--no-edit", tip)
    merge = history.git("rev-parse", "HEAD")
    history.git("switch", "-q", "release")
    history.commit("Differ", {"other": "1\n"})
    history.git(
        *{
            "tagged": ("merge", "--no-edit", culprit),
            "picked": ("cherry-pick", culprit),
            "squashed": ("cherry-pick", "-m1", merge),
        }[how]
    )
    history.git("tag", "v1.1")
    assert condition(history, merge)[0] == "fails"


def test_a_tag_that_only_the_remote_has(history, culprit, tmp_path):
    history.git("clone", "-q", "--no-tags", ".", str(tmp_path / "copy"))
    history.commit("Release")
    history.git("tag", "v2")
    copy = Repository(tmp_path / "copy")
    assert condition(copy, culprit) == ("fails", "it was released in v2")
    assert copy.git("tag") == ""


def test_a_remote_that_does_not_answer(history, culprit, tmp_path):
    history.git("remote", "add", "origin", str(tmp_path / "gone"))
    assert condition(history, culprit)[0] == "unknown"


@pytest.mark.toolchain
@pytest.mark.parametrize("picked", [False, True])
def test_a_released_culprit_is_fixed_forward(history, picked):
    good = history.begin()
    history.pad()
    culprit = history.commit("Break", {"src/a.c": broken()})
    if picked:
        history.git("switch", "-qc", "release", good)
        history.git("cherry-pick", culprit)
    history.git("tag", "v1.0.1")
    history.git("switch", "-q", "main")
    report = history.report("red")
    assert (report.verdict, report.culprit, states(report)) == ("fix-forward", culprit, "HHHHHF")
    assert "v1.0.1" in report.reason
