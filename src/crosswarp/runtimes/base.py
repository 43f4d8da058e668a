"""What every runtime does in the same way: ask an environment what it holds, and refuse the wrong compiler."""

import os
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import msgspec
from msgspec.structs import replace

from crosswarp.backends import CPU, CUDA, Backend
from crosswarp.errors import InfrastructureError, UnavailableError
from crosswarp.inside import SCRIPTS
from crosswarp.matrix.model import BUILD, IMAGE_PYTHON, Step, Variant
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import Device, Environment, Job, Outcome, RuntimeName, Sandbox
from crosswarp.storage import cache_dir, digest, file_digest, temporary_folder, write_json
from crosswarp.versions import Version

_PROBE = SCRIPTS / "probe.py"


class _Toolchain(msgspec.Struct, frozen=True):
    compiler: str
    host_compiler: str
    python: str
    packages: dict[str, str]
    variables: dict[str, str]


class Runtime(ABC):
    name: ClassVar[RuntimeName]
    unchanging: ClassVar[bool] = True
    """Whether an environment's id covers all that it holds, so that it need be asked only once."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self._toolchains: dict[Path, _Toolchain] = {}

    @abstractmethod
    def _install(self, variant: Variant, step: Step, log: Log) -> Sandbox: ...

    @abstractmethod
    def device(self, variant: Variant, log: Log) -> Device | None:
        """The GPU that a job would get, as seen from inside it."""

    @abstractmethod
    def run(self, sandbox: Sandbox, job: Job, log: Log) -> Outcome: ...

    @abstractmethod
    def interact(self, sandbox: Sandbox, job: Job) -> int:
        """Runs the job on the caller's terminal."""

    @abstractmethod
    def close(self) -> None:
        """Ends every job, from any thread."""

    def prepare(self, variant: Variant, step: Step, log: Log) -> Sandbox:
        bare = self._install(variant, step, log)
        found = self._toolchain(bare, variant.backend, log)
        release = re.search(r"(?:, V|HIP version: )([0-9]+(?:\.[0-9]+)+)", found.compiler)
        environment = replace(
            bare.environment,
            id=digest(bare.environment.id, found),
            compiler=release[1] if release else None,
            host_compiler=found.host_compiler,
            python=found.python,
            packages=found.packages,
        )
        for problem in self._problems(variant, step, environment):
            raise UnavailableError(problem)
        return Sandbox(environment, bare.variables | found.variables)

    def _problems(self, variant: Variant, step: Step, environment: Environment) -> Iterator[str]:
        where = f"the image {variant.image}" if variant.image and environment.image else f"the {self.name} runtime"
        if variant.python not in (None, IMAGE_PYTHON) and not environment.python.startswith(f"{variant.python}."):
            yield f"{where} has Python {environment.python}, not {variant.python}"
        if step.name != BUILD:
            return
        tool = "nvcc" if variant.backend is CUDA else "hipcc"
        if variant.version and not environment.compiler:
            yield f"{where} has no working {tool}, and {variant.name} needs {variant.toolkit}"
        elif environment.compiler and Version.parse_release(environment.compiler) != variant.version:
            yield f"{where} has {tool} {environment.compiler}, and {variant.name} needs {variant.toolkit}"
        if variant.gcc and not re.search(rf"\) {variant.gcc}\.", environment.host_compiler):
            yield f"{where} has {environment.host_compiler or 'no g++'}, and {variant.name} needs gcc {variant.gcc}"

    def _toolchain(self, sandbox: Sandbox, backend: Backend, log: Log) -> _Toolchain:
        variables = {name: os.fsencode(value) for name, value in sandbox.variables.items()}  # they need not be UTF-8
        memo = cache_dir("probes") / digest(sandbox.environment, variables, backend, file_digest(_PROBE))
        if memo in self._toolchains:  # the host is asked once in each run
            return self._toolchains[memo]
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode(memo.read_bytes(), type=_Toolchain)
        found = self._toolchains[memo] = msgspec.json.decode(
            self._ask(sandbox, "toolchain", backend, log), type=_Toolchain
        )
        if self.unchanging and (found.compiler or backend is CPU):
            write_json(memo, found)
        return found

    def _device(self, sandbox: Sandbox, backend: Backend, log: Log) -> Device | None:
        device: Device | None = msgspec.json.decode(self._ask(sandbox, "device", backend, log), type=Device | None)
        return device

    def _ask(self, sandbox: Sandbox, question: str, backend: Backend, log: Log) -> bytes:
        with temporary_folder(self.scratch) as folder:
            job = Job(
                command=shlex.join(["python3", "probe.py", question, backend.name]),
                files={"src/probe.py": _PROBE},
                take={"out": folder / "out"},
                gpu=backend if question == "device" else None,
            )
            if self.run(sandbox, job, log).code:
                raise InfrastructureError(
                    f"python3 does not run in the {self.name} runtime: {' '.join(log.last_lines())}"
                )
            return (folder / "out/probe.json").read_bytes()
