"""The scratch clone holds what the user's own checkout would."""

import os
import shutil

import pytest

from crosswarp.git.calls import GitError
from crosswarp.git.clone import Clone
from tests.triage.histories import Repository
from tests.triage.test_clone import everything

needs_lfs = pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
ROT13 = "tr a-z n-za-m"
MATRIX = """
build: {run: 'cp answer.sh "$CROSSWARP_OUT"', inputs: [answer.sh]}
checks: {golden: {run: 'sh "$CROSSWARP_OUT/answer.sh" | cmp - golden.bin', inputs: [golden.bin]}}
variants: [{cpu: true}]
"""


@pytest.fixture(autouse=True)
def no_global_filters(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)


def checked_out(history, *commits, name="a.bin"):
    """Give the file's bytes at each commit, in one clone."""
    before = everything(history.root)
    clone = Clone(history.root, history.root.parent / "scratch")
    contents = []
    for commit in commits:
        clone.check_out(commit)
        contents.append((clone.folder / name).read_bytes())
        assert clone.text("status", "--porcelain") == ""
    assert everything(history.root) == before
    return contents


@pytest.mark.parametrize("place", [".gitattributes", ".git/info/attributes", ".git/more-attributes"])
def test_a_filter_of_this_repository_alone(history, place):
    history.git("config", "filter.Rot.13.clean", ROT13)
    history.git("config", "filter.Rot.13.smudge", ROT13)
    history.git("config", "core.attributesFile", ".git/more-attributes")
    commit = history.commit("Start", {place: "*.bin filter=Rot.13\n", "a.bin": "plain\n"})
    assert history.git("show", "HEAD:a.bin") == "cynva"
    assert checked_out(history, commit) == [b"plain\n"]


def test_line_endings(history):
    history.git("config", "core.autocrlf", "true")
    assert checked_out(history, history.commit("Start", {"a.bin": b"a\r\n"})) == [b"a\r\n"]


def test_a_commit_that_changes_only_the_attributes(history):
    first = history.commit("Start", {"a.bin": "a\n"})
    second = history.commit("Convert", {".gitattributes": "*.bin eol=crlf\n"})
    assert checked_out(history, first, second, first) == [b"a\n", b"a\r\n", b"a\n"]


@needs_lfs
@pytest.mark.parametrize("setup", ["plain", "skip-smudge", "variable", "storage"])
def test_lfs(history, monkeypatch, setup):
    history.git("lfs", "install", "--local", *(["--skip-smudge"] if setup == "skip-smudge" else []))
    if setup == "variable":
        monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
    if setup == "storage":
        history.git("config", "lfs.storage", "../../storage")
    history.git("lfs", "track", "*.bin")
    name = "data/a, [b].bin"
    commits = [history.commit("Store", {name: content}) for content in (b"old", b"new")]
    assert checked_out(history, *commits, name=name) == [b"old", b"new"]


@needs_lfs
def test_lfs_content_comes_from_the_remote_or_is_an_error(history, tmp_path):
    history.git("lfs", "install", "--local")
    history.git("lfs", "track", "*.bin")
    old = history.commit("Store", {"a.bin": b"old"})
    history.commit("Store", {"a.bin": b"new"})
    copy = Repository(tmp_path / "copy")
    history.git("clone", "-q", f"file://{history.root}", str(copy.root))
    copy.git("lfs", "install", "--local", "--skip-smudge")
    copy.git("lfs", "pull")
    assert checked_out(copy, old) == [b"old"]
    copy.git("remote", "remove", "origin")
    with pytest.raises(GitError, match=r"(?i)lfs"):
        Clone(copy.root, tmp_path / "second").check_out(old)


@pytest.mark.parametrize(("command", "verdict"), [(ROT13, "revert-verified"), ("sh .git/rot13", "inconclusive")])
def test_a_filter_never_makes_a_break_look_like_the_environment(history, command, verdict):
    """The second filter works only in the user's own repository."""
    history.git("config", "filter.rot.clean", command)
    history.git("config", "filter.rot.smudge", command)
    files = {".git/rot13": ROT13, ".gitattributes": "*.bin filter=rot\n", "golden.bin": "yes\n"}
    good = history.commit("Start", files | {"matrix.yaml": MATRIX, "answer.sh": "echo yes\n"})
    history.commit("Break", {"answer.sh": "echo no\n"})
    report = history.report(good=good)
    assert report.verdict == verdict
    assert ("golden.bin differs" in report.reason) is (verdict == "inconclusive")
