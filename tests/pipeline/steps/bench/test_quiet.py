import pytest

from crosswarp.pipeline.quiet import use_machine
from crosswarp.runtimes.log import Log
from crosswarp.storage import cache_dir
from tests.support import wait_until


@pytest.mark.parametrize(("alone", "waiting", "for_what"), [(True, "build", "benchmarks"), (False, "perf", "steps")])
def test_a_run_waits_for_another(project, timed, tmp_path, alone, waiting, for_what):
    timed()

    def waits():
        logs = cache_dir("scratch").glob("*/*/log")
        return any(f"waiting for another run's {for_what}" in log.read_text() for log in logs)

    with Log(tmp_path / "log") as log, use_machine(log, alone=alone):
        process = project.start("run", "--runtime", "host")
        wait_until(waits)
        assert not (project.root / f".crosswarp/results/cpu/{waiting}.json").exists()
    process.communicate()
    assert process.returncode == 0
