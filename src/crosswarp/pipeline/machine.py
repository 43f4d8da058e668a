"""Shares this machine's cores, memory and GPU between the steps of a run."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

MEMORY_PER_JOB = 2 << 30
"""The memory that is allowed for each compiler process: 2 GiB. A *job* here is one such process, as in `make -j`."""


class Machine:
    """Shares this machine's cores, memory and GPU among the steps that run at once."""

    def __init__(self, variant_count: int, jobs: int | None = None) -> None:
        self.memory = _usable_memory()
        self.jobs = jobs or max(1, min(_usable_cores(), self.memory // MEMORY_PER_JOB))
        """How many compilers may run at once."""
        self.parallel_variants = max(1, min(variant_count, self.jobs))
        """How many variants run side by side."""
        self._unfinished_variants = variant_count
        self._free_memory = self.memory
        self._condition = threading.Condition()
        self._gpu_lock = threading.Lock()

    def variant_done(self) -> None:
        with self._condition:
            self._unfinished_variants -= 1

    @contextmanager
    def share(self, memory: int | None, gpu: bool) -> Iterator[int]:
        """Wait until the step can have its `memory` and the GPU, and yield how many compilers it may run."""
        reserved = min(memory or 0, self.memory)
        with ExitStack() as stack:
            if gpu:
                stack.enter_context(self._gpu_lock)
            jobs = self._reserve(reserved)
            stack.callback(self._release, reserved)
            if memory:
                jobs = max(1, min(jobs, memory // MEMORY_PER_JOB))
            yield jobs

    def _reserve(self, memory: int) -> int:
        """Take memory once it is free. Returns a variant's share of the jobs, which grows as the others finish."""
        with self._condition:
            self._condition.wait_for(lambda: self._free_memory >= memory)
            self._free_memory -= memory
            running = max(1, min(self.parallel_variants, self._unfinished_variants))
            return self.jobs // running

    def _release(self, memory: int) -> None:
        with self._condition:
            self._free_memory += memory
            self._condition.notify_all()


def _usable_memory() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *_cgroup_limit("memory.max")])


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    limit = _cgroup_limit("cpu.max")
    if limit:
        quota, period = limit  # microseconds of CPU time, and of the period in which they may be used
        cores = min(cores, math.ceil(quota / period))
    return cores


def _cgroup_limit(name: str) -> list[int]:
    """Read the numbers in a cgroup limit file, or `[]` for no limit. In a container, we get less than the machine."""
    try:
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    except (OSError, ValueError):  # there is no such cgroup, or its limit is `max`
        return []
