"""Runs one command, and lets nothing that it starts outlive it or crosswarp.

It is a script, started once for each job of a local runtime. Standard input is a pipe from crosswarp: first a line of
JSON with the command's arguments and variables, then nothing. When the pipe closes, however crosswarp ended, so does
the job.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Become the parent of each descendant that loses its own. A daemon can leave a session, but not this tree."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)


def children() -> list[int]:
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):  # it has just ended
            # The program's name comes before the state and the parent, and may hold anything.
            parent = (process / "stat").read_bytes().rpartition(b")")[2].split()[1]
            if int(parent) == os.getpid():
                found.append(int(process.name))
    return found


def kill_descendants() -> None:
    """Kill one generation at a time: the death of each makes the next our children."""
    while True:
        killed = []
        for pid in children():
            with suppress(PermissionError):  # it runs as another user, so waiting for it could take for ever
                os.kill(pid, signal.SIGKILL)
                killed.append(pid)
        if not killed:
            return
        for pid in killed:
            os.waitpid(pid, 0)


def supervise(arguments: list[str], variables: dict[str, str]) -> int:
    """Return the command's exit status, as a shell would give it."""
    adopt_orphans()
    try:
        # In a session of its own, so that a `kill 0` in the command doesn't reach us.
        command = subprocess.Popen(arguments, env=variables, stdin=subprocess.DEVNULL, start_new_session=True)
    except OSError as error:
        print(f"{arguments[0]}: {error.strerror}", flush=True)
        return 127

    def stop(*_: object) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(command.pid, signal.SIGKILL)

    def stop_when_the_pipe_closes() -> None:
        os.read(0, 1)
        stop()

    signal.signal(signal.SIGTERM, stop)
    threading.Thread(target=stop_when_the_pipe_closes, daemon=True).start()
    while True:  # adopted processes end here too
        pid, status = os.wait()
        if pid == command.pid:
            break
    stop()
    kill_descendants()
    if os.WIFSIGNALED(status):
        return 128 + os.WTERMSIG(status)
    return os.WEXITSTATUS(status)


if __name__ == "__main__":
    line = sys.stdin.readline()
    if line.endswith("\n"):  # or else crosswarp has ended already
        sys.exit(supervise(*json.loads(line)))
