"""Builds, paths and users that are out of the ordinary."""

import os
import subprocess
import sys

import psutil
import pytest

from tests.faults.support import under
from tests.support import Project

RUNTIMES = ["host", pytest.param("container", marks=pytest.mark.engine)]
AWKWARD = "a b 'c' \"d\" $e;f,g né"
PEAK = "import resource, subprocess, sys; subprocess.call(sys.argv[1:]); print(resource.getrusage(-1).ru_maxrss)"


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("size", [300 << 20, pytest.param(3 << 30, marks=pytest.mark.slow)])
def test_a_flood_of_invalid_text_keeps_its_error_in_bounded_memory_and_disk(project, runtime, size):
    flood = f"import os\nfor _ in range({size >> 20}): os.write(1, b'\\xff' * 2**20)\n"
    build = "python3 flood.py; echo; echo 'a.c:3:1: error: the cause'; exit 1"
    project.write({"flood.py": flood, "a.c": "", "matrix.yaml": f"build: >\n  {build}\nvariants: {{cpu: true}}"})
    done = under([sys.executable, "-c", PEAK], project, "run", "--runtime", runtime)
    assert "a.c:3: the cause" in done.out
    assert int(done.out.split()[-1]) < 200 << 10
    assert (project.root / ".crosswarp/results/cpu/build.log").stat().st_size < 34 << 20


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize(("ending", "code"), [("touch $CROSSWARP_OUT/a", 0), ("trap '' TERM; wait", 1)])
def test_what_a_build_forks_ends_with_it(project, runtime, ending, code):
    time = f"600.{os.getpid()}"
    script = f"for i in 1 2 3; do (sleep {time} &); setsid sleep {time} & done; sleep 0.3; {ending}"
    project.write({"build.sh": script, "matrix.yaml": "build: {run: . build.sh, timeout: 3}\nvariants: {cpu: true}"})
    assert project.run(runtime=runtime).code == code
    left = [process for process in psutil.process_iter(["cmdline"]) if process.info["cmdline"] == ["sleep", time]]
    assert psutil.wait_procs(left, 2)[1] == []


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.toolchain
def test_spaces_quotes_and_accents_in_every_path(tmp_path, runtime):
    matrix = """
        build: |
          "$CMAKE_C_COMPILER_LAUNCHER" gcc -c *.c -o "$CROSSWARP_OUT/$NAME.o"
        checks: {a: 'test -s "$CROSSWARP_OUT/$NAME.o"'}
        variants: {cpu: true}
    """
    project = Project.create(tmp_path / AWKWARD).write({"matrix.yaml": matrix, f"{AWKWARD}.c": "int a;"})
    with (project.root / "matrix.yaml").open("a") as stream:
        stream.write(f"env:\n  NAME: >-\n    {AWKWARD}\n")
    env = {"CROSSWARP_CACHE_DIR": str(tmp_path / f"cache {AWKWARD}")}
    assert project.run("--export", f"{AWKWARD} out", runtime=runtime, env=env).code == 0
    assert project.run("--from", f"{AWKWARD} out", "--no-cache", runtime=runtime, env=env).code == 0


@pytest.mark.parametrize(("runtime", "name"), [("prefix", "a b"), ("host", "a:b")])
def test_a_cache_path_that_a_toolchain_would_trip_on_is_refused(copying, tmp_path, runtime, name):
    done = copying.run(runtime=runtime, env={"CROSSWARP_CACHE_DIR": str(tmp_path / name)})
    assert (done.code, "set CROSSWARP_CACHE_DIR" in done.results["cpu", "build"]["reason"]) == (3, True)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_user_who_is_not_root(project, runtime):
    as_user = ["unshare", "--map-user=4321", "--map-group=4321"]
    if subprocess.run([*as_user, "true"], check=False).returncode:
        pytest.skip("needs user namespaces")
    build = "test $(id -u) = 4321; touch ~/a $CROSSWARP_OUT/a; mkdir -p d/e; chmod 0 d/e d"
    project.write({"matrix.yaml": f"build: {build}\nchecks: {{a: cat $CROSSWARP_OUT/a}}\nvariants: {{cpu: true}}"})
    done = under(as_user, project, "run", "--runtime", runtime)
    assert done.code == 0, done.out
    assert os.listdir(f"{os.environ['CROSSWARP_CACHE_DIR']}/v1/scratch") == ["lock"]  # noqa: PTH208


def test_a_log_cannot_drive_the_terminal_or_githubs_runner(project):
    line = r"a.c:1:1: error: \033]0;title\007\033[2J\r::add-mask::x"
    project.write(
        {"a.c": "", "b.sh": f"printf '{line}\\n'; exit 1", "matrix.yaml": "build: . b.sh\nvariants: {cpu: true}"}
    )
    done = project.crosswarp("run", "--runtime", "host", env={"GITHUB_ACTIONS": "true"})
    lines = (done.out + done.err).splitlines()
    assert done.code == 1
    assert [line for line in lines if not line.isprintable() or line.lstrip().startswith("::")] == []
