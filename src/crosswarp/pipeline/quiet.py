"""Keeps benchmarks apart from all other steps, also those of other runs that use the same cache."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from crosswarp.runtimes.log import Log
from crosswarp.storage import cache_dir


@contextmanager
def use_machine(log: Log, *, alone: bool = False) -> Iterator[None]:
    """Hold the machine's lock: shared with other steps or, for a benchmark, `alone`."""
    if alone:
        mode = fcntl.LOCK_EX
        others = "steps"
    else:
        mode = fcntl.LOCK_SH
        others = "benchmarks"
    with (cache_dir() / "machine.lock").open("a+b") as lock:
        try:
            fcntl.flock(lock, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            log.say(f"crosswarp: waiting for another run's {others} to end")
            fcntl.flock(lock, mode)
        yield
