"""The values that pass between the pipeline and a runtime. `Environment` and `Device` are stored with results."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path

import msgspec

from crosswarp.backends import Backend

BASH = "bash -e -o pipefail -c"
SIGNAL_OFFSET = 128
"""A command that is killed by signal N has the exit status SIGNAL_OFFSET + N, as in a shell."""
KILLED = SIGNAL_OFFSET + 9
"""The exit status after SIGKILL."""


class RuntimeName(StrEnum):
    """The values of `--runtime`, apart from `auto`."""

    CONTAINER = "container"
    PREFIX = "prefix"
    HOST = "host"


class Environment(msgspec.Struct, frozen=True, kw_only=True):
    """The compilers and Python packages with which a step runs."""

    runtime: RuntimeName
    id: str
    """A hash that changes whenever the installed tools or packages change."""
    image: str | None = None
    """The image's id, in the container runtime."""
    compiler: str | None = None
    """The version of the toolkit's compiler, such as `12.4.131`."""
    host_compiler: str = ""
    """The first line of `g++ --version`."""
    python: str = ""
    packages: dict[str, str] = {}
    """The version of each Python package."""


class Sandbox(msgspec.Struct, frozen=True):
    """An environment, plus the environment variables that a job needs in order to use it, such as PATH.

    A sandbox is never stored, because the variables may hold secrets.
    """

    environment: Environment
    variables: dict[str, str] = {}


class Device(msgspec.Struct, frozen=True):
    """A GPU, as its backend's probe describes it."""

    name: str
    arch: str
    driver: str
    """The driver's version."""
    newest_major: int | None = None
    """The newest major version of the toolkit that the driver supports. None if the driver doesn't report it."""


class Job(msgspec.Struct, frozen=True, kw_only=True):
    """A shell command to run in a fresh workspace. workspace.py describes the folders there."""

    command: str
    runner: str = BASH
    """The start of a shell command that runs `command`, which is added as its last argument."""
    files: Mapping[str, Path] = {}
    """The files to copy in. Maps a path in the workspace to the source file on this machine."""
    copy_out: Mapping[str, Path] = {}
    """The folders to copy out afterwards. Maps `out` or `evidence` to a destination that must not exist yet."""
    variables: Mapping[str, str] = {}
    timeout: float | None = 600
    """In seconds."""
    memory: int | None = None
    """In bytes."""
    network: bool = False
    gpu: Backend | None = None
    """The backend whose GPU the job gets."""
    compiler_cache: Path | None = None
    """The compiler cache's folder on this machine. It is the only folder that is mounted into a container."""


class Outcome(msgspec.Struct, frozen=True):
    """How a job ended."""

    code: int
    """Its exit status."""
    timed_out: bool = False
    out_of_memory: bool = False


class Interrupted(BaseException):
    """Raised in a worker thread whose runtime was closed. As a BaseException, it escapes `except Exception`."""
