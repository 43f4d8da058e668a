"""The runtimes of one run, each started when it is first needed, and all closed together."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crosswarp.runtimes.base import Runtime
from crosswarp.runtimes.interrupts import interruptible
from crosswarp.runtimes.model import Interrupted, RuntimeName
from crosswarp.storage import scratch_folder


class Runtimes:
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
                self._started[name] = _implementation(name)(self.scratch)
            return self._started[name]

    def close(self) -> None:
        with self._lock:
            self.closed = True
            while self._started:
                self._started.popitem()[1].close()


def _implementation(name: RuntimeName) -> type[Runtime]:
    if name is RuntimeName.CONTAINER:
        from crosswarp.runtimes.container import ContainerRuntime

        return ContainerRuntime
    if name is RuntimeName.PREFIX:
        from crosswarp.runtimes.prefix import PrefixRuntime

        return PrefixRuntime
    from crosswarp.runtimes.host import HostRuntime

    return HostRuntime


@contextmanager
def open_runtimes() -> Iterator[Runtimes]:
    with interruptible(), scratch_folder() as scratch:  # nox itself just dies of SIGTERM
        runtimes = Runtimes(scratch)
        try:
            yield runtimes
        finally:
            runtimes.close()
