"""A revert is verified only if the tests still run on it. With real pytest, ctest and make."""

import json

import pytest

from tests.triage.histories import Repository, states

pytestmark = pytest.mark.toolchain

PYTEST = 'PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH="$CROSSWARP_OUT" python3 -m pytest -q tests'
HEADER = "import ops, pytest\ndef test_import(): pass\n"
SCALE = "def test_scale(): assert ops.SCALE == 2\n"
NEEDS_FP8 = '@pytest.mark.skipif(not ops.FP8, reason="no fp8")\n'


def ops(*, fp8, scale):
    return {"ops.py": f"FP8 = {fp8}\nSCALE = {scale}\n"}


def matrix(check):
    build = 'cp ops.py "$CROSSWARP_OUT"'
    return {"matrix.yaml": json.dumps({"build": build, "checks": {"unit": check}, "variants": [{"cpu": True}]})}


def triage(history, check, before, culprit):
    history.commit("Start", matrix(check) | before)
    commit = history.commit("Culprit", culprit)
    report = history.report(good="HEAD~")
    assert report.culprit == commit, report.reason
    return report


@pytest.mark.parametrize(
    ("test", "said"),
    [
        (NEEDS_FP8 + SCALE, "is skipped"),
        ('@pytest.mark.xfail(not ops.FP8, reason="no fp8")\n' + SCALE, "expected to fail"),
        (f"if ops.FP8:\n    {SCALE}", "does not run"),
    ],
)
def test_product_code_that_keeps_the_failing_test_from_running(history, test, said):
    before = ops(fp8=False, scale=3) | {"tests/test_ops.py": HEADER + test}
    report = triage(history, PYTEST, before, ops(fp8=True, scale=3))
    assert (report.verdict, states(report)) == ("fix-forward", "HHHF?H")
    assert "tests/test_ops.py::test_scale" in report.reason
    assert said in report.reason


def test_a_test_that_the_settings_deselect(history):
    before = ops(fp8=True, scale=3) | {"tests/test_ops.py": HEADER + SCALE}
    before["setup.cfg"] = "[tool:pytest]\naddopts = -k import\n"
    report = triage(history, PYTEST, before, {"setup.cfg": "[tool:pytest]\n"})
    assert (report.verdict, "test_scale does not run" in report.reason) == ("fix-forward", True)


@pytest.mark.parametrize(
    ("culprit_has", "verdict"), [("a second test", "fix-forward"), ("a bad flag", "revert-verified")]
)
def test_a_revert_of_cmake_is_judged_by_ctests_results(history, culprit_has, verdict):
    cmake = "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nenable_testing()\n"
    cmake += 'set(ENV_SCALE 2)\nfile(WRITE ${CMAKE_BINARY_DIR}/scale "${ENV_SCALE}")\nadd_test(first grep 2 scale)\n'
    edits = {"a second test": cmake + "include(more.cmake)\n", "a bad flag": cmake.replace("SCALE 2", "SCALE 3")}
    before = ops(fp8=True, scale=2) | {"CMakeLists.txt": cmake, "more.cmake": "add_test(second false)\n"}
    check = "cmake -B out . && cd out && ctest"
    assert triage(history, check, before, {"CMakeLists.txt": edits[culprit_has]}).verdict == verdict


@pytest.mark.parametrize(
    ("check", "driver", "before", "after"),
    [
        ("make -s", "Makefile", "all:\n\ttrue\n", "all:\n\tgrep -q 2 ops.py\n"),
        ("sh ci/all.sh", "ci/more.sh", "true\n", "grep -q 2 ops.py\n"),
    ],
)
def test_with_no_results_for_each_test_a_revert_of_their_driver_is_inconclusive(history, check, driver, before, after):
    files = ops(fp8=True, scale=3) | {"ci/all.sh": "sh ci/more.sh\n", driver: before}
    report = triage(history, check, files, {driver: after})
    assert (report.verdict, states(report)) == ("inconclusive", "HHH??H")
    assert driver in report.reason


def test_a_skip_under_unittest(history):
    test = (
        "import ops, unittest\nclass Ops(unittest.TestCase):\n    def test_import(self): pass\n"
        "    @unittest.skipUnless(ops.FP8, 'no fp8')\n    def test_scale(self): self.assertEqual(ops.SCALE, 2)\n"
    )
    before = ops(fp8=False, scale=3) | {"test_ops.py": test}
    report = triage(history, "python3 -m unittest", before, ops(fp8=True, scale=3))
    assert report.verdict in ("inconclusive", "fix-forward")
    assert "skipped" in report.reason


def test_a_crash_that_the_revert_only_skips(history):
    before = ops(fp8=False, scale=2) | {"tests/test_ops.py": HEADER + NEEDS_FP8 + "def test_fp8(): ops.crash()\n"}
    crash = {"ops.py": "import os\nFP8 = True\ndef crash(): os._exit(9)\n"}
    report = triage(history, PYTEST, before, crash)
    assert (report.verdict, "1 skipped" in report.reason) == ("inconclusive", True)


def test_a_module_that_could_not_be_imported_passes_when_its_tests_do(history):
    before = ops(fp8=True, scale=2) | {"tests/test_ops.py": HEADER + SCALE}
    assert triage(history, PYTEST, before, {"ops.py": "import gone\n"}).verdict == "revert-verified"


def test_a_passing_test_that_the_revert_skips(history):
    tests = HEADER + SCALE + NEEDS_FP8 + "def test_fp8(): pass\n"
    report = triage(history, PYTEST, ops(fp8=False, scale=2) | {"tests/test_ops.py": tests}, ops(fp8=True, scale=3))
    assert (report.verdict, states(report)) == ("inconclusive", "HHHH?H")
    assert "test_fp8 is skipped" in report.reason


def test_the_culprits_own_passing_tests_go_with_it_and_an_older_case_is_not_trusted(history):
    history.commit("Start", matrix(PYTEST) | ops(fp8=False, scale=2) | {"tests/test_ops.py": HEADER + SCALE})
    history.commit("Culprit", ops(fp8=True, scale=3) | {"tests/test_fp8.py": "def test_fp8(): pass\n"})
    (report,) = history.triage("--good", "HEAD~").json["reports"]
    assert report["verdict"] == "revert-verified"
    assert "test_scale ran and passed" in report["conditions"][3]["evidence"]
    assert history.triage("--resume").json["reports"] == [report]

    path = history.root / ".crosswarp/triage/cpu--unit.case"
    (record,) = json.loads(path.read_text())
    del record["case"]["trial"]["drivers_read"]
    for result in record["results"]:
        del result["tests"]
    path.write_text(json.dumps([record]))
    (report,) = history.triage("--resume").json["reports"]
    assert (report["verdict"], "run triage again" in report["reason"]) == ("inconclusive", True)

    history.git("tag", "1.0.0")
    (report,) = history.triage("--resume").json["reports"]
    assert (report["verdict"], "released in 1.0.0" in report["reason"]) == ("fix-forward", True)


def test_a_failing_test_that_is_now_skipped_is_not_already_fixed(history):
    history.commit("Start", matrix(PYTEST) | ops(fp8=True, scale=3) | {"tests/test_ops.py": HEADER + NEEDS_FP8 + SCALE})
    assert history.run().code == 1
    history.commit("Hide it", ops(fp8=False, scale=3))
    report = history.report()
    assert (report.verdict, "test_scale is skipped" in report.reason) == ("inconclusive", True)


def test_another_machines_results_are_read_test_by_test(history, tmp_path):
    """The check runs only where the tool is, and the culprit breaks another variant's build."""
    tool = tmp_path / "tool"
    settings = {
        "build": 'cp ops.py "$CROSSWARP_OUT" && ! grep -q "SCALE = $BAD" ops.py',
        "checks": {"unit": f"if [ -e {tool} ]; then {PYTEST}; else echo 1 skipped in 1s; fi"},
        "variants": [{"cpu": True, "name": name, "env": {"BAD": bad}} for name, bad in (("red", "3"), ("blue", "4"))],
    }
    files = {"matrix.yaml": json.dumps(settings), "tests/test_ops.py": HEADER + NEEDS_FP8 + "def test_fp8(): pass\n"}
    history.commit("Start", files | ops(fp8=False, scale=2))
    history.commit("Culprit", ops(fp8=True, scale=3))
    history.triage("-v", "red", "--good", "HEAD~")

    tool.touch()
    for name in ("head", "revert"):
        other = Repository(tmp_path / "others" / name)
        history.git("clone", "-q", ".", str(other.root))
        if name == "revert":
            other.git("fetch", "-q", str(history.root / ".crosswarp/triage/red--build.bundle"), "refs/crosswarp/revert")
            other.git("checkout", "-q", "--detach", "FETCH_HEAD")
        other.run("--no-cache")
    (report,) = history.triage("--resume", "--results", tmp_path / "others").json["reports"]
    assert (report["verdict"], "test_fp8 is skipped" in report["reason"]) == ("inconclusive", True)
