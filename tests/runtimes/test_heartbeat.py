import re
import threading

import pytest

from crosswarp.reports.progress import progress
from crosswarp.runtimes import heartbeat
from crosswarp.runtimes.log import Log
from tests.reports.samples import result
from tests.support import wait_until


@pytest.fixture
def log(tmp_path):
    with Log(tmp_path / "log", {"DEPLOY_TOKEN": "hunter2hunter2"}) as log:
        yield log


@pytest.fixture
def first_beat(monkeypatch, capsys):
    """Waits for a line about a running step. The interval is cut short."""
    monkeypatch.setattr(heartbeat, "INTERVAL_SECONDS", 0.02)

    def first_beat():
        lines = []

        def has_beaten():
            lines.extend(line for line in capsys.readouterr().err.splitlines() if "still running" in line)
            return lines

        wait_until(has_beaten)
        return lines[0]

    return first_beat


def test_a_line_is_due_within_half_a_minute():
    assert heartbeat.INTERVAL_SECONDS < 30


@pytest.mark.parametrize(
    ("output", "ending"),
    [
        ("", ""),
        ("Step 1/9\n\x1b[1mStep 2/9\x1b[0m\n\n", ": Step 2/9"),
        ("login hunter2hunter2\n", ": login ***"),
        ("GET https://me:pw@example.invalid/a\n", ": GET https://***@example.invalid/a"),
        ("x" * 189 + " ghp_" + "a" * 36 + "\n", ": " + "x" * 189 + " ***"),
    ],
    ids=["silent", "colours", "passed-on", "address", "token at the cut"],
)
def test_without_a_terminal_a_running_step_says_what_it_is_doing(first_beat, log, output, ending):
    log.write(output.encode())
    with progress() as observer:
        observer.started("rocm6.4", "build", log)
        line = first_beat()
    assert re.fullmatch(r"rocm6\.4 build: still running after \d+ s" + re.escape(ending), line)


def test_it_goes_on_until_the_step_ends(first_beat, log):
    before = set(threading.enumerate())
    with progress() as observer:
        observer.started("rocm6.4", "build", log)
        first_beat()
        log.say("linking")
        wait_until(lambda: first_beat().endswith(": linking"))
        observer.finished(result("abc"))
        wait_until(lambda: set(threading.enumerate()) <= before)


def test_leaving_a_block_stops_its_lines(first_beat, log):
    before = set(threading.enumerate())
    with heartbeat.Heartbeat() as beat:
        with beat.watching("cpu verify", log):
            assert first_beat().startswith("cpu verify: still running")
        wait_until(lambda: set(threading.enumerate()) <= before)
        beat.start("never finished", log)
    wait_until(lambda: set(threading.enumerate()) <= before)
