"""The command, and its work across machines."""

import json
import shutil

import pytest
from msgspec.structs import replace

from crosswarp.pipeline.store import Store
from tests.github.server import serve
from tests.triage.histories import Repository, broken

pytestmark = pytest.mark.toolchain


def test_nothing_is_broken(history):
    history.begin()
    done = history.crosswarp("triage", "--runtime", "host")
    assert (done.code, done.out) == (0, "No report: 4 steps passed at HEAD\n")


def test_bad_usage(history, tmp_path):
    history.write({"matrix.yaml": "build: make\nvariants: [{cpu: true}]\n"})
    for arguments, said in [
        ((), "not in a repository with a commit"),
        (("--budget", "soon"), "not a time"),
        (("--results", tmp_path / "none"), "no folder"),
        (("--resume", "--good", "HEAD"), "runs nothing"),
    ]:
        done = history.triage(*arguments)
        assert (done.code, said in done.err) == (2, True), done.err


def test_a_report_is_stored_published_and_dropped_once_it_is_fixed(history):
    history.begin()
    culprit = history.commit("Break", {"src/a.c": broken()})
    folder = history.root / ".crosswarp/triage"
    with serve() as github:
        done = history.triage("--publish", env=github.env)
        assert (done.code, len(github.issues)) == (1, 1), done.err
    (report,) = done.json["reports"]
    assert (report["variants"], report["verdict"], report["culprit"]) == (["red"], "revert-verified", culprit)
    assert json.loads((folder / "red--build.json").read_text()) == report
    assert "revert-verified" in (folder / "red--build.md").read_text()
    history.git("apply", "--index", str(folder / "red--build.patch"))
    history.commit("Revert")
    done = history.triage()
    assert (done.code, done.json["reports"], list(folder.iterdir())) == (0, [], [])


@pytest.mark.parametrize(("elsewhere", "verdict"), [("true", "revert-verified"), ("test -e src/a.c", "fix-forward")])
def test_a_step_that_cannot_run_here_is_run_on_the_revert_elsewhere(history, tmp_path, monkeypatch, elsewhere, verdict):
    """Where the tool is missing, the check only skips."""
    tool = tmp_path / "tool"
    history.begin(
        checks=f"checks:\n  special:\n    run: if [ -e {tool} ]; then {elsewhere}; else echo 1 skipped in 1s; fi"
    )
    history.commit("Break", {"src/a.c": broken()})
    (report,) = history.triage().json["reports"]
    assert report["verdict"] == "inconclusive"
    assert {(need["commit"], need["step"]) for need in report["missing"]} == {(report["revert"]["commit"], "special")}

    tool.touch()
    (tmp_path / "site/extra-1.dist-info").mkdir(parents=True)
    (tmp_path / "site/extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))  # the other machine's environment is its own
    other = Repository(tmp_path / "other")
    history.git("clone", "-q", "--depth=1", f"file://{history.root}", str(other.root))
    other.run()
    assert history.triage("--resume", "--results", other.root).json["reports"][0]["verdict"] == "inconclusive"
    other.git("fetch", "-q", str(history.root / ".crosswarp/triage/red--build.bundle"), "refs/crosswarp/revert")
    other.git("checkout", "-q", "--detach", "FETCH_HEAD")
    other.write({"src/extra.h": "\n"}).run()
    assert history.triage("--resume", "--results", other.root).json["reports"][0]["verdict"] == "inconclusive"
    (other.root / "src/extra.h").unlink()
    other.run()
    assert history.triage("--resume", "--results", other.root).json["reports"][0]["verdict"] == verdict


def test_results_from_other_machines_say_what_to_look_at(history, tmp_path):
    good = history.begin()
    history.run()
    shutil.move(history.root / ".crosswarp", tmp_path / "nights/first")
    done = history.triage("--results", tmp_path / "nights")
    assert (done.code, done.json["reports"], done.err) == (0, [], "")
    history.pad()
    culprit = history.commit("Break", {"src/a.c": broken()})
    history.run()
    shutil.move(history.root / ".crosswarp", tmp_path / "nights/second")
    done = history.triage("--results", tmp_path / "nights")
    (report,) = done.json["reports"]
    assert (report["culprit"], report["passing"]) == (culprit, ["blue"])
    assert "HEAD: blue" not in done.err
    assert good not in report["tried"]


def test_a_failure_whose_triage_left_no_report_still_fails_and_is_published(history):
    history.begin()
    history.commit("Break", {"src/a.c": broken()})
    history.run()
    with serve() as github:
        done = history.triage("--resume", "--results", ".crosswarp", "--publish", env=github.env)
        assert (done.code, len(github.issues)) == (1, 1), done.err
    assert [(report["variants"], report["verdict"]) for report in done.json["reports"]] == [(["red"], "inconclusive")]


def test_a_failure_at_head_that_another_machine_does_not_repeat_was_not_fixed(history, tmp_path):
    history.begin(checks=f"checks:\n  coin:\n    run: test -e {tmp_path}/heads")
    history.run("-v", "red")
    results = Store(history.root / ".crosswarp").latest()
    shutil.rmtree(history.root / ".crosswarp")
    (tmp_path / "heads").touch()
    elsewhere = [replace(r, key=None, environment=replace(r.environment, id="other", image="other")) for r in results]
    report = history.report("red", imported=elsewhere)
    assert (report.verdict, "may be flaky" in report.reason) == ("inconclusive", True)
