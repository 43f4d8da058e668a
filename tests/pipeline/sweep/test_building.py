import pytest

from tests.pipeline.sweep.support import BUILD, FILES, MATRIX, NEEDS_SM_80, builds, states
from tests.records.support import needs, needs_nvcc

pytestmark = [needs(), needs_nvcc]


@pytest.fixture(autouse=True)
def start(project):
    return project.commit("start", FILES)


def when(condition, action):
    """Give the build script, with something to do first if the list of archs matches a shell pattern."""
    return {"src/build.sh": f'    case "$CROSSWARP_ARCHS" in {condition}) {action};; esac{BUILD}'}


FAIL = 'echo "src/kernel.cu:1:1: error: planted" >&2; exit 1'


def test_one_build_covers_a_toolkit_and_a_failure_is_narrowed_to_its_arch(project):
    done = project.run("--sweep")
    assert (done.code, builds(done)) == (0, ["sm_75..sm_90"])
    assert states(done) == dict.fromkeys(["sm_75", "sm_86", "sm_89", "sm_90"], "built")
    assert "4 built; under a day ago" in project.crosswarp("plan", "--sweep", "--runtime", "host").out

    project.commit("reduce", {"src/kernel.cu": NEEDS_SM_80})
    done = project.run("--sweep")
    assert (done.code, builds(done)) == (1, ["sm_75..sm_90", "sm_75..sm_86", "sm_89..sm_90", "sm_75", "sm_86"])
    assert states(done) == {"sm_75": "failed", "sm_86": "built", "sm_89": "built", "sm_90": "built"}
    failure = done.results["sweep-cuda13.0-sm_75", "build"]
    assert "__reduce_add_sync" in (project.root / ".crosswarp" / failure["log"]).read_text()
    assert project.crosswarp(*failure["repeat"].split()[1:]).code == 1

    report = project.crosswarp("report", "--no-guards")
    assert (report.code, "pairs: 3 built, 1 failed" in report.out) == (1, True)


def test_a_pass_that_never_compiled_an_arch_does_not_count_for_it(project):
    # The audit accepts it, since the library is meant for only these archs.
    project.write({"matrix.yaml": MATRIX + "    libraries: {kernel.so: [sm_80, sm_90]}\n"})
    project.write(when("*", "CROSSWARP_ARCHS='sm_80;sm_90'"))
    done = project.run("--sweep")
    assert states(done) == {"sm_75": "not built", "sm_86": "not built", "sm_89": "not built", "sm_90": "built"}
    assert done.statuses["sweep-cuda13.0-sm_86", "build"] == "not-run"
    assert "without compiling for this arch" in done.json["pairs"][0]["reason"]


def test_what_the_budget_cuts_off_is_named_and_is_no_pass(project):
    project.write(when("*", "sleep 60"))
    done = project.crosswarp("run", "--sweep", "--runtime", "host", "--budget", "1s")
    assert done.code == 3
    assert "the time budget ran out before the sweep reached it\n  cuda13.0: sm_75 sm_86 sm_89 sm_90" in done.out
    assert done.out.endswith("pairs: 4 not built\n")


def test_a_failure_that_there_was_no_time_to_narrow_still_fails_the_run(project):
    project.write(when("sm_75*sm_90", f"{FAIL};; *) sleep 60"))
    done = project.run("--sweep", "--budget", "5s")
    assert (done.code, set(states(done).values())) == (3, {"not built"})
    result = done.results["sweep-cuda13.0-sm_75", "build"]
    assert result["required"]
    assert "sm_75..sm_90 failed (planted), and the time ran out" in result["reason"]


def test_archs_that_fail_only_together_are_a_warning(project):
    project.write(when("sm_86*sm_89", FAIL))
    done = project.run("--sweep", "-v", "*-sm_8?")
    assert (done.code, states(done)) == (0, {"sm_86": "built", "sm_89": "built"})
    assert "warning: sweep-cuda13.0-sm_86..sm_89 failed (planted), and none of its pairs did" in done.err


def test_a_toolkit_that_this_machine_lacks_is_not_built(project):
    project.write({"matrix.yaml": MATRIX.replace('"13.0"', '">=12.9,<=13.0"')})
    done = project.run("--sweep", "-v", "cuda12.9")
    assert (done.code, set(states(done).values())) == (3, {"not built"})
    assert "needs CUDA 12.9" in done.json["pairs"][0]["reason"]
