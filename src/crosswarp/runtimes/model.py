"""The values that pass between the pipeline and a runtime. `Environment` and `Device` are stored with results."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path

import msgspec

from crosswarp.backends import Backend

SIGNAL_OFFSET = 128
"""A command that signal N ends has this exit status plus N."""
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
    """A hash that changes whenever anything installed in it does."""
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
    """An environment, with the variables that a job needs to use it. Those may be secret, so this is never stored."""

    environment: Environment
    variables: dict[str, str] = {}


class Device(msgspec.Struct, frozen=True):
    """A GPU, as its backend's probe describes it."""

    name: str
    arch: str
    driver: str
    """The driver's version."""
    newest_major: int | None = None
    """The newest major version of the toolkit that the driver runs, if it says."""


class Job(msgspec.Struct, frozen=True, kw_only=True):
    """A shell command to run in a fresh workspace. workspace.py describes the folders there."""

    command: str
    files: Mapping[str, Path] = {}
    """What to copy in: for each path in the workspace, a file of this machine."""
    copy_out: Mapping[str, Path] = {}
    """What to take out afterwards: for `out` or `evidence`, the new folder that gets its content."""
    variables: Mapping[str, str] = {}
    timeout: float | None = 600
    """In seconds."""
    memory: int | None = None
    """In bytes."""
    network: bool = False
    gpu: Backend | None = None
    """The backend whose GPU the job gets."""
    compiler_cache: Path | None = None
    """The one folder of this machine that a job may write to."""


class Outcome(msgspec.Struct, frozen=True):
    """How a job ended."""

    code: int
    """Its exit status."""
    timed_out: bool = False
    out_of_memory: bool = False


class Interrupted(BaseException):
    """Unwinds a worker thread once its runtime is closed. Like KeyboardInterrupt, it passes `except Exception`."""
