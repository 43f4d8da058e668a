"""Holds the runtimes of one run. Each starts when it is first needed, and all are closed together."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crosswarp.runtimes.base import Runtime
from crosswarp.runtimes.interrupts import interruptible
from crosswarp.runtimes.model import Interrupted, RuntimeName
from crosswarp.storage import scratch_folder


class Runtimes:
    """Looks up a runtime by name, as in `runtimes[RuntimeName.HOST]`, and starts it on first use. Thread-safe."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.closed = False
        self._started: dict[RuntimeName, Runtime] = {}
        self._lock = threading.Lock()

    def __getitem__(self, name: RuntimeName) -> Runtime:
        with self._lock:
            if self.closed:
                raise Interrupted
            if name not in self._started:
                self._started[name] = _start(name, self.scratch)
            return self._started[name]

    def close(self) -> None:
        """End every job of every runtime. Calling this again does nothing."""
        with self._lock:
            self.closed = True
            while self._started:
                _, runtime = self._started.popitem()
                runtime.close()


@contextmanager
def open_runtimes() -> Iterator[Runtimes]:
    """Yield a run's runtimes, with a new scratch folder. Both are cleaned up on exit, even after an error."""
    # The CLI already handles SIGTERM, but when nox calls crosswarp, SIGTERM would kill the process with no cleanup.
    with interruptible(), scratch_folder() as scratch:
        runtimes = Runtimes(scratch)
        try:
            yield runtimes
        finally:
            runtimes.close()


def _start(name: RuntimeName, scratch: Path) -> Runtime:
    """Start a runtime. Its module is imported only now, because Docker's SDK is slow to load."""
    match name:
        case RuntimeName.CONTAINER:
            from crosswarp.runtimes.container import ContainerRuntime

            return ContainerRuntime(scratch)
        case RuntimeName.PREFIX:
            from crosswarp.runtimes.prefix import PrefixRuntime

            return PrefixRuntime(scratch)
        case RuntimeName.HOST:
            from crosswarp.runtimes.host import HostRuntime

            return HostRuntime(scratch)
