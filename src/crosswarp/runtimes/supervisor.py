"""Runs one command, and kills all of its processes when either the command or crosswarp exits.

processes.py starts this script once for each command, with a pipe as its stdin. crosswarp writes a single line of JSON
to the pipe, with the command's `arguments` and environment `variables`. When the pipe closes, the command is killed.
The kernel closes the pipe whenever crosswarp exits, even after SIGKILL.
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
_COMMAND_NOT_FOUND = 127
_SIGNAL_OFFSET = 128


def adopt_orphans() -> None:
    """Become a subreaper: orphaned descendants are reparented to this process, so even daemons can be found."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)


def children() -> list[int]:
    """List the processes whose parent is this one."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):  # the process has just exited
            # The file starts `PID (NAME) STATE PARENT`, and the name may hold spaces and brackets.
            after_name = (process / "stat").read_bytes().rpartition(b")")[2]
            parent = int(after_name.split()[1])
            if parent == os.getpid():
                found.append(int(process.name))
    return found


def kill_descendants() -> None:
    """Kill all descendants. Killing a child reparents its children to this process, so repeat until none is left."""
    while True:
        killed_pids = []
        for pid in children():
            with suppress(PermissionError):  # it runs as another user, so waiting for it could take for ever
                os.kill(pid, signal.SIGKILL)
                killed_pids.append(pid)
        if not killed_pids:
            return
        for pid in killed_pids:
            os.waitpid(pid, 0)


def supervise(arguments: list[str], variables: dict[str, str]) -> int:
    """Run the command, kill any processes that it leaves behind, and return its exit status."""
    adopt_orphans()
    try:
        # Start a new session, so that a `kill 0` in the command doesn't kill the supervisor.
        command = subprocess.Popen(arguments, env=variables, stdin=subprocess.DEVNULL, start_new_session=True)
    except OSError as error:
        print(f"{arguments[0]}: {error.strerror}", flush=True)
        return _COMMAND_NOT_FOUND

    def kill_command(*_: object) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(command.pid, signal.SIGKILL)

    def kill_when_the_pipe_closes() -> None:
        os.read(sys.stdin.fileno(), 1)  # crosswarp writes nothing more, so this blocks until end of file
        kill_command()

    signal.signal(signal.SIGTERM, kill_command)
    threading.Thread(target=kill_when_the_pipe_closes, daemon=True).start()
    while True:  # this also reaps adopted processes that exit before the command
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
    if line.endswith("\n"):  # an incomplete line means that crosswarp has already exited
        request = json.loads(line)
        sys.exit(supervise(request["arguments"], request["variables"]))
