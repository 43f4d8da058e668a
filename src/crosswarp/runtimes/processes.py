"""Runs commands on this machine, each under supervisor.py, and enforces their time and memory limits."""

import json
import os
import select
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import KILLED, SIGNAL_OFFSET, Interrupted, Outcome

_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_POLL_SECONDS = 0.2
_CHUNK_BYTES = 1 << 16


class Processes:
    """Runs and tracks the commands of one runtime. Thread-safe."""

    def __init__(self) -> None:
        # The lock keeps a command from starting after `close` has ended the others.
        self._lock = threading.Lock()
        self._supervisors: set[subprocess.Popen[bytes]] = set()
        self._closed = False

    def run(
        self,
        arguments: Sequence[str],
        folder: Path,
        variables: Mapping[str, str],
        log: Log,
        *,
        timeout: float | None = None,
        memory: int | None = None,
    ) -> Outcome:
        """Run a command in `folder` with only these variables, and log its output. Leftover processes are killed."""
        with self._lock:
            if self._closed:
                raise Interrupted
            supervisor = _start(arguments, folder, variables)
            self._supervisors.add(supervisor)
        with supervisor:
            try:
                outcome = _monitor(supervisor, log, timeout, memory)
            finally:
                _stop(supervisor)
                with self._lock:
                    self._supervisors.remove(supervisor)
        if self._closed:  # `close` killed the command, so its outcome is meaningless
            raise Interrupted
        return outcome

    def close(self) -> None:
        """End every command, and refuse new ones."""
        with self._lock:
            self._closed = True
            for supervisor in self._supervisors:
                _stop(supervisor)


def _start(arguments: Sequence[str], folder: Path, variables: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """Start a supervisor, and tell it what to run."""
    # The supervisor inherits crosswarp's environment variables, because the command's could stop Python from starting.
    # `-IS` makes it ignore PYTHONPATH and site-packages.
    supervisor = subprocess.Popen(
        [sys.executable, "-IS", _SUPERVISOR],
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,  # Ctrl-C must not kill the supervisor, because it does the cleanup
    )
    request = json.dumps({"arguments": list(arguments), "variables": dict(variables)})
    assert supervisor.stdin
    supervisor.stdin.write(f"{request}\n".encode())
    supervisor.stdin.flush()
    return supervisor


def _monitor(supervisor: subprocess.Popen[bytes], log: Log, timeout: float | None, memory: int | None) -> Outcome:
    """Log a command's output until it exits or exceeds a limit."""
    start_time = time.monotonic()
    last_check_time = start_time
    while True:
        # Poll before reading. In the other order, output that is written just before the exit could be lost.
        code = supervisor.poll()
        if code is None:
            log.write(_read_output(supervisor, _POLL_SECONDS))
        else:
            output = _read_output(supervisor, 0)
            if not output:
                return Outcome(_as_shell_status(code))
            log.write(output)

        now = time.monotonic()
        if now - last_check_time > _POLL_SECONDS:  # not after each chunk of output: measuring memory is slow
            last_check_time = now
            if timeout and now - start_time > timeout:
                return Outcome(KILLED, timed_out=True)
            if memory and _memory_used(supervisor.pid) > memory:
                return Outcome(KILLED, out_of_memory=True)


def _read_output(supervisor: subprocess.Popen[bytes], seconds: float) -> bytes:
    """Read a chunk of output, waiting up to `seconds`. Return b"" if none arrives or the pipe is closed."""
    assert supervisor.stdout
    readable, _, _ = select.select([supervisor.stdout], [], [], seconds)
    if not readable:
        return b""
    output = os.read(supervisor.stdout.fileno(), _CHUNK_BYTES)
    if not output:  # select returns at once on a closed pipe, so wait for the process to avoid a busy loop
        with suppress(subprocess.TimeoutExpired):
            supervisor.wait(seconds)
    return output


def _as_shell_status(return_code: int) -> int:
    """Convert subprocess's code, which is -N after signal N, to the exit status that a shell would give."""
    if return_code < 0:
        return SIGNAL_OFFSET - return_code
    return return_code


def _memory_used(supervisor_pid: int) -> int:
    """Add up the memory of a job's processes. This includes daemons, because the supervisor adopts them."""
    import psutil

    total = 0
    with suppress(psutil.NoSuchProcess):
        for process in psutil.Process(supervisor_pid).children(recursive=True):
            with suppress(psutil.Error):  # the process has just exited
                total += process.memory_info().rss
    return total


def _stop(supervisor: subprocess.Popen[bytes]) -> None:
    """End a command by closing its supervisor's input, and wait until none of its processes is left."""
    assert supervisor.stdin
    supervisor.stdin.close()
    supervisor.wait()
