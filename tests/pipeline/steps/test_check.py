"""Real runners, started as users start them."""

import json
import re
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
    TEST(Odd, Dies) { if (getenv("DIE")) abort(); GTEST_SKIP(); }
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
        "cleared": "env -u PYTEST_ADDOPTS -u PYTHONPATH pytest t/test_skips.py; echo done",
        "cleared-quiet": "env -u PYTEST_ADDOPTS -u PYTHONPATH pytest -qq t/test_skips.py",
        "own-options": "PYTEST_ADDOPTS=-x pytest t/test_skips.py --junitxml=r.xml >/dev/null",
        "report-removed": "pytest t/test_skips.py --junitxml=r.junit >/dev/null; rm r.junit",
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


@pytest.mark.parametrize("pytest_", ["pytest", "PYTHONPATH=. pytest"], ids=["with the plugin", "without it"])
def test_only_a_later_pass_excuses_a_failure(project, pytest_):
    project.write({**FILES, "test_mode.py": "import os\ndef test_m(): assert os.environ['MODE'] == 'good'\n"})
    checks = {
        "pass-then-fail": f"for m in good bad; do MODE=$m {pytest_} test_mode.py || true; done",
        "fail-then-pass": f"for m in bad good; do MODE=$m {pytest_} test_mode.py || true; done",
        "overwritten": f"for t in fails passes; do {pytest_} t/test_$t.py --junitxml=r.xml || true; done",
    }
    assert counts(run_checks(project, checks)) == {
        "pass-then-fail": ("failed", 0, 1, 0),
        "fail-then-pass": ("passed", 1, 0, 0),
        "overwritten": ("failed", 2, 1, 0),
    }


def test_a_pass_of_another_test_with_the_same_name_excuses_nothing(project):
    project.write({"a/test_x.py": "def test_x(): assert 0", "b/test_x.py": "def test_x(): pass"})
    results = run_checks(project, {"unit": "(cd a; pytest) || true; cd b; pytest"})
    assert counts(results) == {"unit": ("failed", 0, 1, 0)}


def test_a_pytest_that_dies_or_leaves_early_is_no_pass(project):
    project.write(
        {
            **FILES,
            "crash/test_c.py": "import os\ndef test_a(): pass\ndef test_b(): os.abort()\n",
            "broken/conftest.py": "import no_such_module",
            "leaves/conftest.py": "import sys; sys.exit(0)",
            "stops/conftest.py": "import pytest\ndef pytest_configure(): pytest.exit('no GPU', returncode=0)",
        }
    )
    checks = {
        "crash": "pytest crash >/dev/null 2>&1 || true",
        "crash-without-plugin": "PYTHONPATH=. pytest crash || true",
        "broken": "pytest broken || true; pytest t/test_passes.py",
        "mistyped": "pytest no_such_folder || true",
        "leaves": "pytest leaves",
        "stops": "pytest stops",
    }
    assert counts(run_checks(project, checks)) == {
        "crash": ("failed", 1, 1, 0),
        "crash-without-plugin": ("failed", 0, 1, 0),
        "broken": ("failed", 2, 1, 0),
        "mistyped": ("failed", 0, 1, 0),
        "leaves": ("not-run", 0, 0, 0),
        "stops": ("not-run", 0, 0, 0),
    }


def test_parallel_pytest_runs_never_fail_a_correct_project(project):
    many = "import pytest\n@pytest.mark.parametrize('n', range(200))\ndef test_n(n): pass\n"
    project.write({"test_a.py": many, "test_b.py": many})
    shards = "pytest -q test_a.py & pytest -q test_b.py; wait"
    half_a_report = "echo '<?xml ?><testsu' > $CROSSWARP_OUT/../tools/report*.xml"
    checks = {"shards": shards, "xdist": "pytest -n2", "mixed": f"export PYTHONPATH=.; {half_a_report}; {shards}"}
    assert counts(run_checks(project, checks)) == dict.fromkeys(checks, ("passed", 400, 0, 0))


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
    project.write({"bad.py": "import os\n" + head + "    def test_a(self): assert os.environ.get('AGAIN')\n"})
    report = '<testsuite name="s"><testcase name="a"/></testsuite>'
    checks = {
        "none": "python3 -m unittest none; echo done",
        "one": "python3 -m unittest one",
        "redirected": "python3 -m unittest bad 2> log.txt || true",
        "beside-junit": f"python3 -m unittest bad || echo '{report}' > r.xml",
        "retried": "python3 -m unittest bad || AGAIN=1 python3 -m unittest bad",
    }
    assert counts(run_checks(project, checks)) == {
        "none": ("not-run", 0, 0, 1),
        "one": ("passed", 1, 0, 1),
        "redirected": ("failed", 0, 1, 0),
        "beside-junit": ("failed", 1, 1, 0),
        "retried": ("passed", 1, 0, 0),
    }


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


def test_every_form_of_a_failure_in_junit(project):
    failure = '<testcase name="a"><failure/></testcase>'
    forms = {
        "utf16": f"<testsuite>{failure}</testsuite>".encode("utf-16"),
        "namespace": f'<testsuite xmlns="urn:x">{failure}</testsuite>',
        "twice": f'<testsuite>{failure}<testcase name="a"/></testsuite>',
        "suite": '<testsuite name="s"><error message="set-up"/></testsuite>',
    }
    project.write({**forms, "data/sample.xml": forms["twice"]})
    checks = {name: f"cp {name} r.xml" for name in forms}
    results = run_checks(project, {**checks, "empty": "touch r.xml", "test-data": "cp -r data $TMPDIR"})
    assert results.pop("test-data")["status"] == "passed"
    assert counts(results) == {**dict.fromkeys(forms, ("failed", 0, 1, 0)), "empty": ("not-run", 0, 0, 0)}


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
        "meant": "cd b; ctest -R 'a b|meant'",
        "beside": "pytest t/test_fails.py >/dev/null || true; cd b; ctest -R 'a b'",
    }
    assert counts(run_checks(project, checks)) == {
        "printed": ("not-run", 0, 0, 2),
        "quiet": ("not-run", 0, 0, 2),
        "empty": ("not-run", 0, 0, 0),
        "wrapped": ("not-run", 0, 0, 2),
        "twice": ("passed", 2, 0, 1),
        "fails": ("failed", 1, 1, 0),
        "meant": ("passed", 1, 0, 1),
        "beside": ("failed", 1, 1, 0),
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
        "fails": "./g --gtest_filter=-Odd.*",
        "dies": "./g --gtest_filter=Cpu.*; DIE=1 ./g --gtest_filter=Odd.* || true",
        "mixed-report": "./g --gtest_filter=Cpu.*; echo 'ites>' >> ${GTEST_OUTPUT#xml:}g.xml",
        "in-ctest": "echo 'add_test(unit ./g --gtest_filter=Cpu.*:Gpu.Skips)' > CTestTestfile.cmake; ctest",
        "only-listed": "./g --gtest_list_tests && true",
    }
    results = run_checks(project, checks)
    only_listed = results.pop("only-listed")
    assert (only_listed["status"], only_listed["tests"]) == ("passed", None)
    assert results["in-ctest"]["tests"]["by_name"]["unit"] == "passed"
    assert counts(results) == {
        "dies": ("failed", 1, 1, 0),
        "mixed-report": ("passed", 1, 0, 0),
        "in-ctest": ("passed", 1, 0, 1),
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
    done = project.crosswarp("run", "--runtime", "host")
    assert "passed (cached, tests: 2 passed, 2 skipped)" in done.err
    assert re.search(r"passed \(cached\)\n  tests +2 passed, 2 skipped\n", done.out)
    project.crosswarp("report")
    for name in ("summary.md", "index.html", "junit.xml"):
        assert "2 passed, 2 skipped" in (project.root / ".crosswarp/report" / name).read_text(), name
