"""Runs jobs as processes of this machine, for the prefix and host runtimes."""

import json
import os
import re
import select
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import ClassVar

from crosswarp.errors import UnavailableError
from crosswarp.matrix.model import Variant
from crosswarp.runtimes import workspace
from crosswarp.runtimes.base import Runtime
from crosswarp.runtimes.inheritance import inherited
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import Device, Environment, Interrupted, Job, Outcome, Sandbox
from crosswarp.storage import cache_dir, copy_file, temporary_folder

_SUPERVISOR = Path(__file__).with_name("supervisor.py")
GPU_SETTINGS = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_TICK = 0.2


class LocalRuntime(Runtime):
    unfit: ClassVar[str] = ":"
    """Matches what the cache's path can't hold. A job's folders are on PATH."""

    def __init__(self, scratch: Path) -> None:
        if found := re.search(self.unfit, str(scratch)):
            raise UnavailableError(
                f"the {self.name} runtime can't work under {cache_dir()}, as that path holds {found[0]!r}; "
                "set CROSSWARP_CACHE_DIR to a plainer one"
            )
        super().__init__(scratch)
        self._supervisors: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()
        self._closed = False

    def device(self, variant: Variant, log: Log) -> Device | None:
        variables = {
            "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
            **inherited("LD_LIBRARY_PATH", *GPU_SETTINGS),
        }
        return self._device(Sandbox(Environment(runtime=self.name, id=""), variables), variant.backend, log)

    def run(self, sandbox: Sandbox, job: Job, log: Log) -> Outcome:
        with self._workspace(job) as root:
            variables = self._variables(sandbox, job)
            outcome = self._execute(workspace.entry(job.command), root, variables, log, job.timeout, job.memory)
            for name, target in job.take.items():
                if (root / name).is_dir() and not (root / name).is_symlink():
                    (root / name).rename(target)
            return outcome

    def interact(self, sandbox: Sandbox, job: Job) -> int:
        with self._workspace(job) as root:
            return subprocess.call(workspace.entry(job.command), cwd=root, env=self._variables(sandbox, job))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for supervisor in self._supervisors:
                _stop(supervisor)

    def _variables(self, sandbox: Sandbox, job: Job) -> dict[str, str]:
        cache = {workspace.COMPILER_CACHE: str(job.compiler_cache or "")}
        return {"LANG": "C.UTF-8", **sandbox.variables, **job.variables, **cache}

    @contextmanager
    def _workspace(self, job: Job) -> Iterator[Path]:
        with temporary_folder(self.scratch) as root:
            for name in workspace.FOLDERS:
                (root / name).mkdir()
            for name, source in job.files.items():
                copy_file(source, root / name)
            yield root

    def _execute(
        self,
        arguments: Sequence[str | Path],
        cwd: Path,
        variables: Mapping[str, str],
        log: Log,
        timeout: float | None = None,
        memory: int | None = None,
    ) -> Outcome:
        order = json.dumps([[str(argument) for argument in arguments], dict(variables)])
        with self._lock:
            if self._closed:
                raise Interrupted
            # It keeps our own variables, since the job's could stop this Python from starting.
            supervisor = subprocess.Popen(
                [sys.executable, "-IS", _SUPERVISOR],
                cwd=cwd,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            self._supervisors.add(supervisor)
            assert supervisor.stdin
            supervisor.stdin.write(f"{order}\n".encode())
            supervisor.stdin.flush()
        with supervisor:
            try:
                outcome = _follow(supervisor, log, timeout, memory)
            finally:
                _stop(supervisor)
                with self._lock:
                    self._supervisors.remove(supervisor)
        if self._closed:
            raise Interrupted
        return outcome


def _follow(process: subprocess.Popen[bytes], log: Log, timeout: float | None, memory: int | None) -> Outcome:
    assert process.stdout
    started = checked = time.monotonic()
    while True:
        code = process.poll()
        if select.select([process.stdout], [], [], _TICK if code is None else 0)[0]:
            if data := os.read(process.stdout.fileno(), 1 << 16):
                log.write(data)
                code = None
            elif code is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_TICK)
        if code is not None:
            return Outcome(code if code >= 0 else 128 - code)
        if (now := time.monotonic()) - checked > _TICK:
            checked = now
            if timeout and now - started > timeout:
                return Outcome(137, timed_out=True)
            if memory and _memory_used(process.pid) > memory:
                return Outcome(137, out_of_memory=True)


def _memory_used(supervisor: int) -> int:
    """Add up the memory of a job's processes. Its daemons are among them, since the supervisor adopts those."""
    import psutil

    total = 0
    with suppress(psutil.NoSuchProcess):
        for process in psutil.Process(supervisor).children(recursive=True):
            with suppress(psutil.Error):
                total += process.memory_info().rss
    return total


def _stop(supervisor: subprocess.Popen[bytes]) -> None:
    """End a job, and wait until none of its processes is left."""
    assert supervisor.stdin
    supervisor.stdin.close()
    supervisor.wait()
