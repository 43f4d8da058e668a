"""Histories of every shape, and a user's repository that is left as it was."""

import signal

import pytest

from crosswarp.errors import UsageError
from tests.support import wait_until
from tests.triage.histories import BUILD, Repository, broken, states

pytestmark = pytest.mark.toolchain


def cloned(history, *flags):
    copy = Repository(history.root.parent / "copy")
    history.git("clone", "-q", *flags, f"file://{history.root}", str(copy.root))
    return copy


def test_a_merge_is_the_culprit_and_is_reverted_against_its_first_parent(history):
    good = history.begin()
    history.git("switch", "-qc", "side")
    on_branch = history.pad()
    history.commit("Break", {"src/a.c": broken()})
    history.git("switch", "-q", "main")
    parent = history.pad()
    history.git("merge", "-q", "--no-edit", "side")
    merge = history.git("rev-parse", "HEAD")
    history.pad()
    for start in (good, on_branch):
        report = history.report("red", good=start)
        assert (report.verdict, report.culprit, report.good) == ("revert-verified", merge, parent)


def test_a_submodule_that_moved(history, tmp_path):
    library = Repository.create(tmp_path / "library")
    library.commit("Start", {"size.h": "#define SIZE 1\n"})
    history.begin()
    history.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "src/library")
    good = history.commit("Use it", {"src/a.c": '#include "library/size.h"\nint a = SIZE;\n'})
    history.pad()
    Repository(history.root / "src/library").commit("Rename", {"size.h": "#define LENGTH 1\n"})
    culprit = history.commit("Move the library")
    history.pad()
    before = everything(history.root)
    report = history.report("red", good=good)
    assert (report.verdict, report.culprit) == ("revert-verified", culprit)
    assert everything(history.root) == before


def test_a_shallow_clone_is_deepened_in_the_scratch_copy_alone(history):
    good = history.begin()
    culprit = history.commit("Break", {"src/a.c": broken()})
    history.pad(2)
    copy = cloned(history, "--depth=1")
    before = everything(copy.root)
    report = copy.report("red", good=good)
    assert (report.verdict, report.culprit) == ("revert-verified", culprit)
    assert everything(copy.root) == before
    copy.git("remote", "remove", "origin")
    report = copy.report("red")
    assert (report.verdict, report.culprit) == ("inconclusive", None)
    assert "shallow" in report.reason


def test_history_that_cannot_be_had_leaves_the_release_unknown(history):
    history.begin()
    history.pad()
    history.commit("Break", {"src/a.c": broken()})
    copy = cloned(history, "--depth=2")
    copy.git("remote", "remove", "origin")
    report = copy.report("red")
    assert (report.verdict, states(report)) == ("inconclusive", "HHHHH?")


def test_a_partial_clone_fetches_what_it_lacks(history):
    history.git("config", "uploadpack.allowFilter", "true")
    history.write({"src/a.c": "int a;\n"}).begin()
    culprit = history.commit("Break", {"src/a.c": broken()})
    report = cloned(history, "--filter=blob:none").report("red")
    assert (report.verdict, report.culprit) == ("revert-verified", culprit)


def test_a_project_below_the_top_of_a_linked_worktree_with_meddling_settings(history, tmp_path, monkeypatch):
    project = Repository(history.root / "the project")
    project.root.mkdir()
    project.begin()
    culprit = project.commit("Break", {"src/a.c": b"/* caf\xe9 */\r\n" + broken().replace("\n", "\r\n").encode()})
    history.git("worktree", "add", "-q", str(tmp_path / "linked"))
    (hook := tmp_path / "post-checkout").write_text(f"#!/bin/sh\ntouch {tmp_path}/hooked\n")
    hook.chmod(0o755)
    settings = f"[core]\nhooksPath={tmp_path}\n[commit]\ngpgSign=true\n[color]\nui=always\n[diff]\nnoprefix=true\n"
    (tmp_path / "config").write_text(settings)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    linked = Repository(tmp_path / "linked/the project")
    (report,) = linked.triage("-v", "red").json["reports"]
    assert (report["verdict"], report["culprit"]) == ("revert-verified", culprit)
    assert (report["source"]["line"], report["source"]["guards"]) == (3, ["#ifdef RED"])
    assert not (tmp_path / "hooked").exists()
    history.git("apply", "--index", str(linked.root / ".crosswarp/triage/red--build.patch"))
    assert not (project.root / "src/a.c").exists()


def test_a_good_commit_must_be_an_ancestor(history):
    history.begin()
    history.git("switch", "-qc", "side")
    history.pad()
    history.git("switch", "-q", "main")
    with pytest.raises(UsageError, match="not an ancestor"):
        history.reports(good="side")
    with pytest.raises(UsageError, match="not a commit"):
        history.reports(good="--all")


def everything(root):
    """Every file, those of .git included, but for crosswarp's own results."""
    files = (path for path in root.rglob("*") if path.is_file() and ".crosswarp" not in path.parts)
    return {path: path.read_bytes() for path in files}


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM, None])
def test_the_users_repository_is_the_same_afterwards(history, tmp_path, ending):
    pause = f"if [ ! -e src/last.h ]; then touch {tmp_path}/bisecting; sleep 600; fi; " if ending else ""
    good = history.begin(build=pause + BUILD)
    history.commit("Break", {"src/a.c": broken()})
    history.commit("Go on", {"src/last.h": "\n"})
    history.git("branch", "side", good)
    history.write({"src/api.h": "#define ANSWER 1\n"}).git("stash", "-q")
    history.write({"staged": "1\n"}).git("add", "staged")
    history.write({"staged": "2\n", "untracked": "3\n"})
    before = everything(history.root)
    hook = {"GIT_DIR": str(history.root / ".git"), "GIT_INDEX_FILE": str(history.root / ".git/index")}
    with history.start("triage", "-v", "red", "--good", good, "--runtime", "host", env=hook) as process:
        if ending:
            wait_until((tmp_path / "bisecting").exists)
            process.send_signal(ending)
        out, _ = process.communicate()
    assert process.returncode == {signal.SIGKILL: -9, signal.SIGTERM: 130, None: 1}[ending]
    assert ("revert-verified" in out) == (ending is None)
    assert everything(history.root) == before
