"""Runs a command in two workspaces at once, but lets only one of them move at a time.

usage: turns.py SECONDS FOLDERS FIRST SECOND COMMAND...

Each side runs for SECONDS, and is then stopped while the other runs. Whatever drifts more slowly than that (clocks,
heat, other users of the machine) slows both alike, so their timings can be compared. FIRST and SECOND are the two
workspaces, and FOLDERS lists, with commas, the folders to make in each. It needs only the standard library.
"""

import os
import signal
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress
from pathlib import Path


def running_pids() -> set[int]:
    """List the processes of this machine or container."""
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208 (pathlib is slower)


def parent_pid(pid: int) -> int:
    """Read a process's parent from /proc/PID/stat, which starts `PID (NAME) STATE PARENT`."""
    # The name may hold anything, spaces and brackets included.
    after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2]
    return int(after_name.split()[1])


def send_signal(pids: set[int], number: int) -> None:
    """Signal those of the processes that still run, and are ours."""
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


class ProcessTree:
    """A command and all its descendants. A process group wouldn't do: `timeout` and others leave theirs."""

    def __init__(self, command: list[str], folder: str) -> None:
        self._examined = running_pids()
        self.process = subprocess.Popen(command, cwd=folder)
        self._members = {self.process.pid}

    def pause(self) -> None:
        """Stop every member. One may start a child just before it stops, so look again until none is new."""
        to_stop = self._members
        while to_stop:
            send_signal(to_stop, signal.SIGSTOP)
            to_stop = self._add_new_members()

    def resume(self) -> None:
        """Let every member run again."""
        self._members &= running_pids()
        send_signal(self._members, signal.SIGCONT)

    def _add_new_members(self) -> set[int]:
        """Find the descendants that have started since the last call, and return them."""
        running = running_pids()
        parents = {}
        for pid in running - self._examined:
            with suppress(OSError, IndexError):  # it has just ended
                parents[pid] = parent_pid(pid)
        self._examined = running

        added: set[int] = set()
        while True:  # one generation each time round
            children = {pid for pid, parent in parents.items() if parent in self._members}
            new_children = children - self._members
            if not new_children:
                return added
            self._members |= new_children
            added |= new_children


def take_turns(seconds: float, folders: list[str], command: list[str]) -> None:
    """Start the command in each folder, and let them run in turn until all have ended."""
    waiting: deque[ProcessTree] = deque()
    for folder in folders:
        side = ProcessTree(command, folder)
        side.pause()
        waiting.append(side)

    while len(waiting) > 1:
        side = waiting.popleft()
        side.resume()
        time.sleep(seconds)
        side.pause()
        if side.process.poll() is None:
            waiting.append(side)

    last = waiting.pop()
    last.resume()
    last.process.wait()


def main() -> None:
    seconds, folders, first, second, *command = sys.argv[1:]
    # There may be no /proc, or one that shows the processes of another container.
    if Path("/proc/self").resolve().name != str(os.getpid()):
        sys.exit("taking turns needs Linux's /proc")
    workspaces = [first, second]
    for workspace in workspaces:
        for name in folders.split(","):
            Path(workspace, name).mkdir(parents=True, exist_ok=True)

    take_turns(float(seconds), workspaces, command)

    # Only the evidence of the job around us is taken out, so each side's goes there.
    for workspace in workspaces:
        Path(workspace, "evidence").rename(Path("../evidence", workspace))


if __name__ == "__main__":
    main()
