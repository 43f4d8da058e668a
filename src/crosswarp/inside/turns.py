"""Runs a command in two workspaces at once, but lets only one of them move at a time.

Whatever drifts more slowly than a turn (clocks, heat, neighbours) then slows both alike.

usage: turns.py SECONDS FOLDERS FIRST SECOND COMMAND...
It runs in the variant's environment, so it needs only the standard library.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path


def processes() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208  (it runs between turns)


class Side:
    """A process and its descendants. Not a process group: `timeout` and others leave theirs."""

    def __init__(self, command: list[str], folder: str) -> None:
        self.seen = processes()
        self.process = subprocess.Popen(command, cwd=folder)
        self.members = {self.process.pid}

    def pause(self) -> None:
        self._signal(self.members, signal.SIGSTOP)
        while born := self._newborn():
            self._signal(born, signal.SIGSTOP)

    def resume(self) -> None:
        self.members &= processes()
        self._signal(self.members, signal.SIGCONT)

    def _newborn(self) -> set[int]:
        alive, parents = processes(), {}
        for pid in alive - self.seen:
            with suppress(OSError, IndexError):
                parents[pid] = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
        self.seen, before = alive, set(self.members)
        while children := {pid for pid, parent in parents.items() if parent in self.members} - self.members:
            self.members |= children
        return self.members - before

    @staticmethod
    def _signal(pids: set[int], number: int) -> None:
        for pid in pids:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)


def take_turns(seconds: float, folders: list[str], command: list[str]) -> None:
    sides = []
    for folder in folders:
        sides.append(Side(command, folder))
        sides[-1].pause()
    while sides:
        side = sides.pop(0)
        side.resume()
        if not sides:
            side.process.wait()
            return
        time.sleep(seconds)
        side.pause()
        if side.process.poll() is None:
            sides.append(side)


def main() -> None:
    seconds, inner, first, second, *command = sys.argv[1:]
    if Path("/proc/self").resolve().name != str(os.getpid()):
        sys.exit("taking turns needs Linux's /proc")
    for side in (first, second):
        for name in inner.split(","):
            Path(side, name).mkdir(parents=True, exist_ok=True)
    take_turns(float(seconds), [first, second], command)
    for side in (first, second):
        Path(side, "evidence").rename(Path("../evidence", side))


if __name__ == "__main__":
    main()
