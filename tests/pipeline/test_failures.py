"""`--since`, beside results that are already stored."""

import shutil

import pytest


def needed(project, since):
    done = project.crosswarp("plan", "-v", "one", "--since", since, "--format", "json")
    return done.json["variants"][0]["needed"]


@pytest.mark.parametrize(("script", "step"), [("src/build.sh", "build"), ("checks/unit.sh", "unit")])
def test_a_step_that_failed_is_not_left_out(small, script, step):
    small.commit("break", {script: "false"})
    small.commit("docs", {"README": "new"})
    small.run("-v", "one")
    done = small.run("-v", "one", "--since", "HEAD~")
    assert (done.code, done.statuses["one", step]) == (1, "failed")
    assert small.crosswarp("report", "--no-guards").code == 1


def test_the_history_remembers_a_failure_that_a_later_pass_replaced(small):
    good = small.git("rev-parse", "HEAD")
    small.commit("break", {"checks/unit.sh": "false"})
    small.run("-v", "one")
    small.commit("docs", {"README": "new"})
    small.git("checkout", "-q", good)
    assert small.run("-v", "one").code == 0
    assert needed(small, "HEAD") == []
    small.git("checkout", "-q", "main")
    shutil.rmtree(small.root / ".crosswarp/results")
    assert [needed(small, since) for since in ("HEAD", "HEAD~")] == [["unit"], ["unit"]]


def test_a_pass_after_the_fix_is_trusted_and_kept(small):
    small.commit("break", {"checks/unit.sh": "false"})
    small.run("-v", "one")
    small.commit("fix", {"checks/unit.sh": "echo fine"})
    small.run("-v", "one")
    assert set(small.run("-v", "one", "--since", "HEAD").statuses.values()) == {"not-run"}
    assert small.crosswarp("report", "--no-guards", "--format", "json").statuses["one", "unit"] == "passed"
    assert "fine" in (small.root / ".crosswarp/results/one/unit.log").read_text()


def test_a_failure_seen_before_the_commit_is_not_forgotten(small):
    small.write({"checks/unit.sh": "exit 1"})
    assert small.run("-v", "one").code == 1
    small.git("checkout", "-qb", "topic")
    small.commit()
    small.git("checkout", "-q", "main")
    assert small.run("-v", "one").code == 0
    small.git("checkout", "-q", "topic")
    small.commit(files={"README": "more"})
    assert small.run("-v", "one", "--since", "HEAD~1").code == 1


def test_a_check_that_skipped_all_its_tests_is_not_spared(small):
    small.commit(
        files={"checks/unit.sh": "pytest checks", "checks/test_a.py": "import pytest\ndef test_a(): pytest.skip()"}
    )
    assert small.run().code == 0
    assert small.run("-v", "one", "--since", "HEAD").code == 3
