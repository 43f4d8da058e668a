"""Runs a command under strace."""

from __future__ import annotations

import fcntl
import os
import shutil
import signal
import subprocess
from contextlib import suppress

from crosswarp.inside.building.programs import ProgramTree
from crosswarp.inside.building.settings import TOOLS

# A `?` marks a call that some processors lack.
_CALLS = "execve,execveat,?open,openat,?openat2,clone,?clone3,?fork,?vfork,chdir,fchdir"
_NAMING_CALLS = "?rename,?renameat,renameat2,?link,linkat"
_STRACE = [
    "strace",
    "-f",  # follow child processes
    "--seccomp-bpf",  # let the kernel pass over all other calls, at no cost
    "-z",  # print only the calls that succeed, each on one line
    "-y",  # print the real path of each file descriptor
    "-ttt",
    "-q",
    "-s131072",  # Linux's limit for one argument
    f"-etrace={_CALLS},{_NAMING_CALLS}",
    "-esignal=!SIGCHLD",
]
_F_SETPIPE_SZ = 1031  # from linux/fcntl.h
_SIGNAL_OFFSET = 128


def why_not_possible() -> str | None:
    """Try the tracer, and say why it can't be used here, if it can't."""
    if not shutil.which("strace"):
        return "strace is not installed"
    trial = subprocess.run([*_STRACE, "bash", "-c", ": </dev/null"], capture_output=True, check=False)
    if trial.returncode:
        complaint = trial.stderr.decode(errors="replace").strip().partition("\n")[0]
        return f"strace does not work here ({complaint})"
    if b"AT_FDCWD<" not in trial.stderr:
        return "strace is too old"
    return None


def run_traced(command: list[str], tree: ProgramTree) -> tuple[int, str | None]:
    """Run a command, and fill in the tree. Return its exit status, and why the tree is incomplete, if it is."""
    pipe_path = os.path.join(TOOLS, "trace")
    os.mkfifo(pipe_path)
    tracer = subprocess.Popen([*_STRACE, "-o", pipe_path, *command])
    problem = None
    with open(pipe_path, "rb") as pipe:
        with suppress(OSError):  # a larger pipe only keeps the build from waiting for this reader
            fcntl.fcntl(pipe, _F_SETPIPE_SZ, 1 << 20)
        for line in pipe:
            try:
                tree.add(line)
            except (ValueError, IndexError, OSError, RecursionError) as error:  # it must not cost the user a build
                problem = f"strace's output could not be read ({error})"
            if tree.first_process and tree.first_process.ending:
                # strace would go on waiting for any server that the build has left running.
                tracer.kill()
                tracer.wait()
                return _exit_status(tree.first_process.ending), problem
    return shell_status(tracer.wait()) or 1, "strace ended early"


def shell_status(return_code: int) -> int:
    """Convert subprocess's code, which is -N after signal N, to the exit status that a shell would give."""
    if return_code < 0:
        return _SIGNAL_OFFSET - return_code
    return return_code


def _exit_status(ending: str) -> int:
    """Read `exited with 2` or `killed by SIGKILL`."""
    last_word = ending.rpartition(" ")[2]
    if last_word.isdigit():
        return int(last_word)
    return _SIGNAL_OFFSET + int(getattr(signal, last_word, signal.SIGKILL))
