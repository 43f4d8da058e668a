import signal

import psutil
import pytest

from tests.support import wait_until


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_no_process_outlives_the_run(project, tmp_path, number, code):
    note = tmp_path / "pid"
    # With job control, as under ninja, the child is in a process group of its own.
    project.write({"matrix.yaml": f"build: set -m; sleep 600 & echo $! >{note}; wait\nvariants: {{cpu: true}}"})
    with project.start("run", "--runtime", "host") as run:
        pid = int(wait_until(lambda: note.exists() and note.read_text()))
        run.send_signal(number)
        assert "Traceback" not in run.communicate()[1]
    assert run.returncode == code
    wait_until(lambda: not alive(pid), 10)
    assert project.write({"matrix.yaml": "build: touch $CROSSWARP_OUT/a\nvariants: {cpu: true}"}).run().code == 0


def test_a_background_process_does_not_hold_a_step_up(project):
    project.write(
        {"matrix.yaml": "build: {run: sleep 600 & touch $CROSSWARP_OUT/a, timeout: 60}\nvariants: {cpu: true}"}
    )
    assert project.run().code == 0


def test_shell_runs_in_a_scratch_copy(project):
    project.write({"matrix.yaml": "variants: {cpu: true}", "a": "text"})
    done = project.crosswarp("shell", "cpu", "--runtime", "host", stdin="cat a; rm a; echo $CROSSWARP_VARIANT; exit 4")
    assert (done.code, done.out, (project.root / "a").exists()) == (4, "textcpu\n", True)
