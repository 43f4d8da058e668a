"""The values that pass between the pipeline and a runtime."""

from collections.abc import Mapping
from enum import StrEnum
from pathlib import Path

import msgspec

from crosswarp.backends import Backend


class RuntimeName(StrEnum):
    CONTAINER = "container"
    PREFIX = "prefix"
    HOST = "host"


class Environment(msgspec.Struct, frozen=True, kw_only=True):
    """A prepared toolchain with its Python packages."""

    runtime: RuntimeName
    id: str
    """Changes whenever anything installed in it does."""
    image: str | None = None
    compiler: str | None = None
    """The version of nvcc or hipcc."""
    host_compiler: str = ""
    python: str = ""
    packages: dict[str, str] = {}


class Sandbox(msgspec.Struct, frozen=True):
    """An environment, and what a job needs to enter it. Unlike the environment, this is never stored."""

    environment: Environment
    variables: dict[str, str] = {}


class Device(msgspec.Struct, frozen=True):
    name: str
    arch: str
    driver: str
    newest_major: int | None = None
    """The newest CUDA major version that the driver runs."""


class Job(msgspec.Struct, frozen=True, kw_only=True):
    """A command in a fresh workspace. It starts in `src`; `out` is $CROSSWARP_OUT, and `site` is on Python's path."""

    command: str
    files: Mapping[str, Path] = {}
    """Path in the workspace -> the file to copy there."""
    take: Mapping[str, Path] = {}
    """`out` or `evidence` -> the new folder that gets its content afterwards."""
    variables: Mapping[str, str] = {}
    timeout: float | None = 600
    memory: int | None = None
    network: bool = False
    gpu: Backend | None = None
    """The backend whose GPU the job gets."""
    compiler_cache: Path | None = None
    """The one folder of this machine that a job may write to."""


class Outcome(msgspec.Struct, frozen=True):
    code: int
    timed_out: bool = False
    out_of_memory: bool = False


class Interrupted(BaseException):
    """Unwinds a worker thread once its runtime has been closed."""
