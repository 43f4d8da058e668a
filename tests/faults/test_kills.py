"""kill -9 just before each change that a run makes to the disk."""

import os
import random
from pathlib import Path

import pytest

HOOK = """
    import atexit, os, sys
    left = int(os.environ["KILL_AT"])
    def count(event, arguments):
        global left
        writes = event == "open" and isinstance(arguments[2], int) and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if writes or event in ("os.rename", "os.remove", "os.rmdir", "os.chmod"):
            left -= 1
            if not left:
                os.kill(os.getpid(), 9)
    sys.addaudithook(count)
    atexit.register(lambda: print(-left, file=sys.stderr))
    from crosswarp.cli import main
    main()
"""


@pytest.mark.parametrize("sample", [6, pytest.param(None, marks=pytest.mark.slow)])
def test_the_next_run_is_right_wherever_a_run_was_killed(copying, sample):
    copying.commit("hook", {"killed.py": HOOK, ".gitignore": "__pycache__"})

    def killed(point):
        return copying.write({"data": str(point)}).run("--export", "e", module="killed", env={"KILL_AT": str(point)})

    assert copying.run("--export", "e").code == 0
    points = range(1, int(killed(0).err.split()[-1]) - 5)
    for point in random.Random(9).sample(points, sample or len(points)):
        assert killed(point).code == -9
        done = copying.run("--export", "e")
        assert (done.code, set(done.statuses.values())) == (0, {"passed"}), (point, done.err)
        assert (copying.root / "e/cpu/out/data").read_text() == str(point)
        assert copying.git("status", "--porcelain") == "M data", point
        assert [path.name for path in Path(os.environ["CROSSWARP_CACHE_DIR"], "v1/scratch").iterdir()] == ["lock"]
