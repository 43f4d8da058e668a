import pytest

from crosswarp.errors import InfrastructureError
from crosswarp.runtimes import engine_progress
from crosswarp.runtimes.engine_progress import log_progress
from crosswarp.runtimes.log import Log


@pytest.fixture
def log(tmp_path):
    with Log(tmp_path / "log") as log:
        yield log


def downloading(layer, megabytes):
    return {"status": "Downloading", "id": layer, "progressDetail": {"current": megabytes * 10**6, "total": 10**10}}


def test_a_silent_build_command_stays_the_last_line(log):
    lines = ["Step 5/6 : RUN conda-install /opt/cuda", "\n", " ---> Running in 3f2a\n"]
    log_progress([{"stream": line} for line in lines], log, "failed")
    assert log.last_lines() == ["Step 5/6 : RUN conda-install /opt/cuda"]


def test_a_pull_says_how_far_all_its_layers_are(log, monkeypatch):
    monkeypatch.setattr(engine_progress, "_SECONDS_BETWEEN_TOTALS", 0)
    log_progress([downloading("a", 100), downloading("b", 900), downloading("a", 300)], log, "failed")
    assert log.last_lines() == ["crosswarp: downloading the image, 1,200 MB so far"]


def test_a_pull_does_not_flood_the_log(log):
    log_progress([downloading("a", megabytes) for megabytes in range(100)], log, "failed")
    assert len(log.last_lines(100)) == 1


def test_a_failure_gives_the_installers_own_error(log):
    events = [{"stream": "E: Unable to locate package nope\n"}, {"errorDetail": {"message": "returned 100"}}]
    with pytest.raises(InfrastructureError, match=r"^failed: E: Unable to locate package nope$"):
        log_progress(events, log, "failed")
