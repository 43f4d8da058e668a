"""Keeps benchmarks apart from all other steps, also those of other runs that use the same cache."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from crosswarp.runtimes.log import Log
from crosswarp.storage import cache_dir


@contextmanager
def use_machine(log: Log, *, alone: bool = False) -> Iterator[None]:
    """Hold the machine-wide lock. Ordinary steps share it; a benchmark passes `alone` to hold it exclusively."""
    if alone:
        mode = fcntl.LOCK_EX
        waiting_for = "steps"
    else:
        mode = fcntl.LOCK_SH
        waiting_for = "benchmarks"
    with (cache_dir() / "machine.lock").open("a+b") as lock:
        try:
            fcntl.flock(lock, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            log.say(f"crosswarp: waiting for another run's {waiting_for} to end")
            fcntl.flock(lock, mode)
        yield
