"""Runs a command in two workspaces at once, pausing them in turn so that only one runs at a time.

usage: turns.py SECONDS FOLDERS FIRST SECOND COMMAND...

This is for benchmarks. FIRST and SECOND are the workspaces of the two builds that are compared (the "sides").
Each side runs for SECONDS, and is then paused while the other runs. Slow changes in the machine's speed (clock rate,
temperature, other load) therefore affect both sides equally, so their timings can be compared.

FOLDERS is a comma-separated list of the folders to create in each workspace. Only the standard library is needed.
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
    """Send a signal to each process, skipping any that has exited or belongs to another user."""
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


class ProcessTree:
    """A command and all its descendants. A process group isn't enough: programs like `timeout` start a new one."""

    def __init__(self, command: list[str], folder: str) -> None:
        self._seen_pids = running_pids()
        self.process = subprocess.Popen(command, cwd=folder)
        self._pids = {self.process.pid}

    def pause(self) -> None:
        """Stop every process in the tree. One may fork just before it stops, so repeat until no new process appears."""
        to_stop = self._pids
        while to_stop:
            send_signal(to_stop, signal.SIGSTOP)
            to_stop = self._add_new_descendants()

    def resume(self) -> None:
        """Continue every process in the tree that still exists."""
        self._pids &= running_pids()
        send_signal(self._pids, signal.SIGCONT)

    def _add_new_descendants(self) -> set[int]:
        """Find the descendants that have started since the last call, and return them."""
        running = running_pids()
        parents = {}
        for pid in running - self._seen_pids:
            with suppress(OSError, IndexError):  # the process has just exited
                parents[pid] = parent_pid(pid)
        self._seen_pids = running

        added: set[int] = set()
        while True:  # each iteration adds one more generation
            children = {pid for pid, parent in parents.items() if parent in self._pids}
            new_children = children - self._pids
            if not new_children:
                return added
            self._pids |= new_children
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

    # Only the enclosing job's evidence/ folder is copied out, so move each side's evidence/ (its timings) into it.
    for workspace in workspaces:
        Path(workspace, "evidence").rename(Path("../evidence", workspace))


if __name__ == "__main__":
    main()
