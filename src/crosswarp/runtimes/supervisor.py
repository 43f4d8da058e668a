"""Runs one command, and lets nothing that it starts outlive it or crosswarp.

It is a script, which processes.py starts once for each command. Its standard input is a pipe from crosswarp. First
comes one line of JSON with the command's `arguments` and `variables`, and then nothing more. When the pipe closes, the
command is killed. The system closes it however crosswarp ends, even by SIGKILL.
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

_PR_SET_CHILD_SUBREAPER = 36  # from linux/prctl.h
# Exit statuses, as a shell gives them.
_NOT_FOUND = 127
_SIGNAL_OFFSET = 128


def adopt_orphans() -> None:
    """Become the parent of each descendant that loses its own. A daemon can leave a session, but not this tree."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)


def children() -> list[int]:
    """List the processes whose parent is this one."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):  # it has just ended
            # The file starts `PID (NAME) STATE PARENT`, and the name may hold spaces and brackets.
            after_name = (process / "stat").read_bytes().rpartition(b")")[2]
            parent = int(after_name.split()[1])
            if parent == os.getpid():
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
    """Run the command, kill all that it leaves behind, and return its exit status."""
    adopt_orphans()
    try:
        # In a session of its own, so that a `kill 0` in the command doesn't reach us.
        command = subprocess.Popen(arguments, env=variables, stdin=subprocess.DEVNULL, start_new_session=True)
    except OSError as error:
        print(f"{arguments[0]}: {error.strerror}", flush=True)
        return _NOT_FOUND

    def kill_command(*_: object) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(command.pid, signal.SIGKILL)

    def kill_when_the_pipe_closes() -> None:
        os.read(sys.stdin.fileno(), 1)
        kill_command()

    signal.signal(signal.SIGTERM, kill_command)
    threading.Thread(target=kill_when_the_pipe_closes, daemon=True).start()
    while True:  # this also collects adopted processes that end before the command
        pid, status = os.wait()
        if pid == command.pid:
            break
    kill_command()  # the rest of its process group
    kill_descendants()
    if os.WIFSIGNALED(status):
        return _SIGNAL_OFFSET + os.WTERMSIG(status)
    return os.WEXITSTATUS(status)


if __name__ == "__main__":
    line = sys.stdin.readline()
    if line.endswith("\n"):  # or else crosswarp has ended already
        request = json.loads(line)
        sys.exit(supervise(request["arguments"], request["variables"]))
