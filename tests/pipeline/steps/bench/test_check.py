"""What a required gate does to the exit code of each command."""

from xml.etree import ElementTree

import pytest


@pytest.mark.parametrize(
    ("settings", "code", "outcome", "said"),
    [
        ("", 3, "error", "aborted"),
        ("baseline: v1.O", 3, "error", "aborted"),
        ("baseline: none", 0, "skipped", "skipped"),
    ],
)
def test_a_gate_with_no_baseline_blocks_unless_it_opts_out(project, timed, tmp_path, settings, code, outcome, said):
    project.write({"noxfile.py": "import crosswarp.nox\ncrosswarp.nox.register()\n"})
    timed(settings)
    assert project.run("--step", "perf").code == code
    assert project.crosswarp("report", "--output", tmp_path / "report").code == code
    case = ElementTree.parse(tmp_path / "report/junit.xml").find("*/testcase[@name='perf']")
    assert [child.tag for child in case] == [outcome]
    done = project.nox("-s", "perf", "--", "--runtime", "host")
    assert f"Session perf(cpu) {said}: measured" in done.err


def test_a_tenfold_slowdown_since_the_release_ends_the_sampling(project, timed):
    release = timed()
    project.git("tag", "v1.0")
    project.commit(files={"speed.json": '{"a": 1e-2, "b": 1e-3}'})
    done = project.run()
    perf = done.results["cpu", "perf"]
    assert (done.code, perf["baseline"], len(perf["comparisons"][0]["ratios"])) == (1, release, 5)


def test_a_package_that_the_build_copies_is_the_old_one_on_the_old_side(project):
    matrix = """
        build: cp -r python/pkg $CROSSWARP_OUT
        checks: {perf: {bench: PYTHONPATH=python python3 -S bench.py}}
        variants: [{cpu: true}]
    """
    script = """
        import json, os, pkg
        json.dump({"benchmarks": [{"name": "a", "real_time": pkg.TIME}]}, open(os.environ["CROSSWARP_BENCH_JSON"], "w"))
    """
    project.commit(files={"matrix.yaml": matrix, "bench.py": script, "python/pkg/__init__.py": "TIME = 1"})
    project.git("tag", "v1")
    assert project.write({"python/pkg/__init__.py": "TIME = 10"}).run().statuses["cpu", "perf"] == "failed"
