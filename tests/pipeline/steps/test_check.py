"""Real runners, started as users start them."""

import json
import shutil
import subprocess

import pytest

SKIPS = "import pytest\n@pytest.mark.skip\ndef test_gpu(): assert 0\n@pytest.mark.xfail\ndef test_x(): assert 0\n"
PASSES = "import pytest\nclass TestA:\n    @pytest.mark.parametrize('n', [1, 'a.b'])\n    def test_n(self, n): pass\n"
FILES = {"t/test_skips.py": SKIPS, "t/test_passes.py": PASSES, "t/test_fails.py": "def test_f(): assert 0\n"}
GOOGLETEST = """
    #include <gtest/gtest.h>
    TEST(Gpu, Skips) { GTEST_SKIP(); }
    TEST(Gpu, DISABLED_Off) {}
    TEST(Cpu, Passes) {}
    TEST(Bad, Fails) { FAIL(); }
"""


def run_checks(project, checks, runtime="host", requires=(), **env):
    matrix = {"build": "touch $CROSSWARP_OUT/a", "checks": checks, "variants": [{"cpu": True}]}
    project.write({"matrix.yaml": json.dumps({**matrix, "requires": {"checks": requires}})})
    done = project.run(env=env, runtime=runtime)
    return {step: result for (_, step), result in done.results.items() if step in checks}


def counts(results):
    """Each check's status, and how many of its tests passed, failed and were skipped."""
    return {
        name: (result["status"], *(result["tests"][count] for count in ("passed", "failed", "skipped")))
        for name, result in results.items()
    }


def test_pytest_that_skips_everything_is_not_run_however_it_is_started(project):
    project.write({**FILES, "Makefile": "test:\n\tPYTHONPATH=. pytest t/test_skips.py\n"})
    checks = {
        "silent": "pytest -qq t/test_skips.py >/dev/null && echo done",
        "make": "make test",
        "own-report": "pytest t/test_skips.py --junitxml=$TMPDIR/r.xml >/dev/null",
        "no-plugins": "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -p no:junitxml t/test_skips.py",
        "cleared": "env -u PYTEST_ADDOPTS pytest t/test_skips.py; echo done",
        "cleared-quiet": "env -u PYTEST_ADDOPTS pytest -qq t/test_skips.py",
    }
    assert counts(run_checks(project, checks)) == dict.fromkeys(checks, ("not-run", 0, 0, 2))


def test_pytest_with_nothing_to_run(project):
    project.write({**FILES, "test_module.py": "import pytest\npytest.importorskip('no_such_module')\n"})
    results = run_checks(project, {"module": "pytest test_module.py", "filter": "pytest t -k nothing"})
    assert counts(results) == {"module": ("not-run", 0, 0, 1), "filter": ("not-run", 0, 0, 0)}


def test_several_runs_add_up_and_each_test_has_its_own_name(project):
    project.write(FILES)
    results = run_checks(project, {"unit": "pytest t/test_passes.py; pytest t/test_skips.py; pytest t/test_fails.py"})
    assert results["unit"]["tests"]["by_name"] == {
        "t/test_passes.py::TestA::test_n[1]": "passed",
        "t/test_passes.py::TestA::test_n[a.b]": "passed",
        "t/test_skips.py::test_gpu": "skipped",
        "t/test_skips.py::test_x": "skipped",
        "t/test_fails.py::test_f": "failed",
    }


def test_a_failure_that_the_command_swallows_fails_unless_a_second_try_passed(project):
    flaky = "import os\ndef test_f(): assert os.environ.get('AGAIN')\n"
    nested = "import subprocess\ndef test_n(): assert subprocess.call(['pytest', 't/test_fails.py'])\n"
    project.write({**FILES, "test_flaky.py": flaky, "test_nested.py": nested})
    checks = {
        "swallowed": "sh -c 'pytest t/test_fails.py; pytest t/test_passes.py'",
        "retried": "pytest test_flaky.py || AGAIN=1 pytest test_flaky.py",
        "nested": "pytest -s test_nested.py",
    }
    results = run_checks(project, checks)
    assert counts(results) == {
        "swallowed": ("failed", 2, 1, 0),
        "retried": ("passed", 1, 0, 0),
        "nested": ("passed", 1, 0, 0),
    }
    assert "t/test_fails.py::test_f failed" in results["swallowed"]["cause"]["message"]


def test_the_projects_own_pytest_settings_keep_working(project):
    records = "def test_r(record_property): record_property('a', 1)\n"
    project.write(
        {"test_r.py": records, "pytest.ini": "[pytest]\naddopts = --junitxml=mine.xml\nfilterwarnings = error\n"}
    )
    assert counts(run_checks(project, {"unit": "pytest && test -s mine.xml"})) == {"unit": ("passed", 1, 0, 0)}


def test_a_secret_in_a_tests_name_is_masked(project):
    secret = "import os, pytest\n@pytest.mark.parametrize('t', [os.environ['TOKEN']])\ndef test_t(t): pass\n"
    project.write({"test_s.py": secret})
    results = run_checks(project, {"unit": {"run": "pytest", "pass-env": ["TOKEN"]}}, TOKEN="made-up-token")
    assert results["unit"]["tests"]["by_name"] == {"test_s.py::test_t[***]": "passed"}


def test_unittest(project):
    head = "import unittest\nclass A(unittest.TestCase):\n"
    skipped_class = "class B(unittest.TestCase):\n    @classmethod\n    def setUpClass(cls): raise unittest.SkipTest\n"
    project.write(
        {
            "none.py": head + "    def test_a(self): self.skipTest('no')\n",
            "one.py": head + "    def test_a(self): pass\n" + skipped_class + "    def test_b(self): pass\n",
        }
    )
    checks = {"none": "python3 -m unittest none; echo done", "one": "python3 -m unittest one"}
    assert counts(run_checks(project, checks)) == {"none": ("not-run", 0, 0, 1), "one": ("passed", 1, 0, 1)}


def test_junit_from_any_runner_counts_only_if_the_command_wrote_it(project):
    report = '<testsuites><testsuite name="s"><testcase name="a">{}</testcase></testsuite></testsuites>'
    project.write({"skip.xml": report.format("<skipped/>"), "pass.xml": report.format(""), "cut.txt": report[:40]})
    checks = {
        "skip": "cp skip.xml r.xml",
        "pass": "cp pass.xml $CROSSWARP_OUT/r.xml",
        "none": "true",
        "cut": "cp cut.txt r.xml",
    }
    results = run_checks(project, checks)
    assert results.pop("none")["tests"] is None
    assert "r.xml is not XML" in results.pop("cut")["cause"]["message"]
    assert counts(results) == {"skip": ("not-run", 0, 0, 1), "pass": ("passed", 1, 0, 0)}


@pytest.mark.skipif(not shutil.which("ctest"), reason="needs ctest")
def test_ctest(project):
    tests = """
        add_test(gpu sh -c "exit 77")
        set_tests_properties(gpu PROPERTIES SKIP_RETURN_CODE 77)
        add_test(off true)
        set_tests_properties(off PROPERTIES DISABLED 1)
        add_test(python pytest ../t/test_skips.py)
        add_test("a b" true)
        add_test(meant pytest ../t/test_fails.py)
        set_tests_properties(meant PROPERTIES WILL_FAIL 1)
        add_test(bad false)
    """
    project.write({**FILES, "b/CTestTestfile.cmake": tests})
    checks = {
        "printed": "cd b; ctest -R 'gpu|off'; rm -r Testing",
        "quiet": "cd b; ctest -Q -R 'gpu|off'",
        "empty": "cd b; ctest -Q -R nothing",
        "wrapped": "cd b; ctest -R python --output-junit r.xml",
        "twice": "cd b; ctest -R 'a b|meant'; ctest -R gpu",
        "fails": "cd b; ctest -Q -R 'a b|bad'",
    }
    assert counts(run_checks(project, checks)) == {
        "printed": ("not-run", 0, 0, 2),
        "quiet": ("not-run", 0, 0, 2),
        "empty": ("not-run", 0, 0, 0),
        "wrapped": ("not-run", 0, 0, 3),
        "twice": ("passed", 2, 0, 1),
        "fails": ("failed", 1, 1, 0),
    }


@pytest.mark.toolchain
def test_googletest(project):
    project.write({"g.cpp": GOOGLETEST})
    if subprocess.call(["g++", "g.cpp", "-lgtest_main", "-lgtest", "-o", "g"], cwd=project.root):
        pytest.skip("needs GoogleTest")
    checks = {
        "silent": "./g --gtest_filter='Gpu.*' >/dev/null",
        "listed": "./g --gtest_list_tests; ./g --gtest_filter=Gpu.Skips",
        "cleared": "env -i ./g --gtest_filter=Gpu.Skips; echo done",
        "twice": "./g --gtest_filter='Cpu.*'; ./g --gtest_filter=Gpu.Skips",
        "fails": "./g",
    }
    results = run_checks(project, checks)
    assert counts(results) == {
        "silent": ("not-run", 0, 0, 2),
        "listed": ("not-run", 0, 0, 1),
        "cleared": ("not-run", 0, 0, 1),
        "twice": ("passed", 1, 0, 1),
        "fails": ("failed", 1, 1, 2),
    }
    assert results["fails"]["tests"]["by_name"]["Bad.Fails"] == "failed"


@pytest.mark.engine
def test_in_a_container(project):
    project.write(FILES)
    checks = {"unit": "pytest t/test_passes.py >/dev/null; pytest t/test_skips.py"}
    assert counts(run_checks(project, checks, "container", ["pytest"])) == {"unit": ("passed", 2, 0, 2)}


def test_every_output_shows_the_counts_also_from_the_cache(project):
    project.write(FILES)
    run_checks(project, {"unit": "pytest t/test_passes.py t/test_skips.py"})
    assert "passed (cached, tests: 2 passed, 2 skipped)" in project.crosswarp("run", "--runtime", "host").out
    project.crosswarp("report")
    for name in ("summary.md", "index.html", "junit.xml"):
        assert "2 passed, 2 skipped" in (project.root / ".crosswarp/report" / name).read_text(), name
