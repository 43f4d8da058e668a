"""Runs jobs as processes of this machine, for the prefix and host runtimes."""

import os
import re
import select
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import ClassVar

from crosswarp.errors import UnavailableError
from crosswarp.matrix.model import Variant
from crosswarp.runtimes import workspace
from crosswarp.runtimes.base import Runtime
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import Device, Environment, Interrupted, Job, Outcome, Sandbox
from crosswarp.storage import cache_dir, copy_file, temporary_folder

# Standard input is a pipe from crosswarp. When that closes, however crosswarp ended, the whole session is killed.
_LEASH = """
exec 3<&0 </dev/null
(
  read -r _ <&3
  for stat in /proc/[0-9]*/stat; do
    read -r line <"$stat" && set -- ${line##*) } && [ "$4" = $$ ] && [ "$3" != $$ ] && kill -9 "-$3"
  done
  kill -9 0
) >/dev/null 2>&1 &
exec "$@" 3<&-
"""
_GPU_SETTINGS = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_TICK = 0.2
_MARK = "CROSSWARP_JOB"


def inherited(*names: str) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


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
        self._groups: set[int] = set()
        self._lock = threading.Lock()
        self._closed = False

    def device(self, variant: Variant, log: Log) -> Device | None:
        variables = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", **inherited("LD_LIBRARY_PATH")}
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
            for group in self._groups:
                _kill(group)

    def _variables(self, sandbox: Sandbox, job: Job) -> dict[str, str]:
        cache = {workspace.COMPILER_CACHE: str(job.compiler_cache or "")}
        return {"LANG": "C.UTF-8", **inherited(*_GPU_SETTINGS), **sandbox.variables, **job.variables, **cache}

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
        mark = uuid.uuid4().hex
        with self._lock:
            if self._closed:
                raise Interrupted
            process = subprocess.Popen(
                ["sh", "-c", _LEASH, "sh", *arguments],
                cwd=cwd,
                env={**variables, _MARK: mark},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            self._groups.add(process.pid)
        with process:
            try:
                outcome = _follow(process, log, timeout, memory)
            finally:
                with self._lock:
                    self._groups.remove(process.pid)
                _kill(process.pid)
                _kill_daemons(mark)
        if self._closed:
            raise Interrupted
        return outcome


def _follow(process: subprocess.Popen[bytes], log: Log, timeout: float | None, memory: int | None) -> Outcome:
    assert process.stdout
    started = checked = time.monotonic()
    while True:
        code = process.poll()
        if code is not None:
            _kill(process.pid)  # what it left in the background would hold the pipe open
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
            if memory and sum(_family(process.pid).values()) > memory:
                return Outcome(137, out_of_memory=True)


def _family(leader: int) -> dict[int, int]:
    """The memory of each process of a job. ninja gives its children groups of their own, but not sessions."""
    import psutil

    members = {}
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if os.getsid(pid) == leader:
                members[pid] = psutil.Process(pid).memory_info().rss
    return members


def _kill_daemons(mark: str) -> None:
    """A daemon has left the job's session, but still has its variables."""
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"{_MARK}={mark}".encode() in (path / "environ").read_bytes():
                os.kill(int(path.name), signal.SIGKILL)


def _kill(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
    for pid in _family(leader):
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)
