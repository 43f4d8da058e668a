"""Shares this machine's cores, memory and GPU between the steps of a run."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

MEMORY_PER_JOB = 2 << 30


def _cgroup_limit(name: str) -> list[int]:
    """A CI job that is itself in a container may use less than the machine has."""
    with suppress(OSError, ValueError):
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    return []


def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if quota := _cgroup_limit("cpu.max"):
        return min(cores, -(-quota[0] // quota[1]))
    return cores


class Machine:
    def __init__(self, variants: int, jobs: int | None = None) -> None:
        self.memory = min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_cgroup_limit("memory.max")])
        self.jobs = jobs or max(1, min(_cores(), self.memory // MEMORY_PER_JOB))
        self.lanes = max(1, min(variants, self.jobs))
        self._unfinished = variants
        self._free_memory = self.memory
        self._changed = threading.Condition()
        self._gpu = threading.Lock()

    def variant_done(self) -> None:
        with self._changed:
            self._unfinished -= 1

    @contextmanager
    def share(self, memory: int | None, gpu: bool) -> Iterator[int]:
        """Waits for the step's memory and for the GPU, and gives its MAX_JOBS: more, as other variants finish."""
        reserved = min(memory or 0, self.memory)
        with self._gpu if gpu else nullcontext():
            with self._changed:
                self._changed.wait_for(lambda: self._free_memory >= reserved)
                self._free_memory -= reserved
                jobs = self.jobs // max(1, min(self.lanes, self._unfinished))
            try:
                yield max(1, min(jobs, memory // MEMORY_PER_JOB)) if memory else jobs
            finally:
                with self._changed:
                    self._free_memory += reserved
                    self._changed.notify_all()
