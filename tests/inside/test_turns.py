import itertools
import subprocess
import sys

import pytest

from crosswarp.inside import SCRIPTS

# Notes which side is moving, and looks at the other side's worker meanwhile.
WORKER = """
import os, pathlib, time
me, other = pathlib.Path.cwd().name, pathlib.Path("../b/pid" if os.getcwd().endswith("a") else "../a/pid")
pathlib.Path("pid.new").write_text(str(os.getpid())); os.rename("pid.new", "pid")
while not other.exists():
    time.sleep(0.001)
with open("../trace", "ab", buffering=0) as trace:
    while min(map(pathlib.Path("../trace").read_text().count, ("ab", "ba"))) < 3:
        try:
            status = pathlib.Path(f"/proc/{other.read_text()}/status").read_text()
        except OSError:
            break
        pending = int(status.split("ShdPnd:")[1].split()[0], 16) >> 18 & 1
        trace.write(me.encode() if pending or "State:\\tT" in status else b"!")
        time.sleep(0.002)
pathlib.Path("evidence/done").write_text(me)
"""


def turns(folder, *command):
    for name in ("src", "evidence"):
        (folder / name).mkdir()
    driver = [sys.executable, "-IS", SCRIPTS / "turns.py", "0.03", "evidence,tmp", "a", "b"]
    subprocess.run([*driver, *command], cwd=folder / "src", check=True, timeout=60)


@pytest.mark.parametrize("wrapper", [[], ["timeout", "50", "sh", "-c", '"$@"; true', "sh"]], ids=["plain", "own-group"])
def test_only_one_side_moves_at_a_time(tmp_path, wrapper):
    turns(tmp_path, *wrapper, sys.executable, "-IS", "-c", WORKER)
    trace = (tmp_path / "src/trace").read_text()
    assert len([side for side, _ in itertools.groupby(trace.replace("!", ""))]) >= 7
    # A look that a pause cut in two, or a signal that is just being taken, may see the other side awake.
    assert trace.count("!") < len(trace) / 2
    assert {path.read_text() for path in tmp_path.glob("evidence/*/done")} == {"a", "b"}


def test_one_side_outlives_the_other(tmp_path):
    turns(tmp_path, "sh", "-c", "case $PWD in */a) exit 1;; esac; sleep 0.2; echo >evidence/done")
    assert [path.parent.name for path in tmp_path.glob("evidence/*/done")] == ["b"]
