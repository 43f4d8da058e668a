"""What a matrix.yaml means."""

from enum import StrEnum
from pathlib import Path

import msgspec

from crosswarp.backends import BACKENDS, Arch, Backend
from crosswarp.backends.archs import ArchRange
from crosswarp.versions import ANY, Range, Version

BUILD = "build"
AUDIT = "audit"
IMAGE_PYTHON = "system"
"""As a row's `python`: use the one that its image has."""
RELEASE_TAGS = ("v[0-9]*", "[0-9]*.[0-9]*")
"""The default of `release-tags`: `v1.2.3` and `1.2.3`."""


class Hipify(StrEnum):
    NO = "false"
    TORCH = "torch"
    UNKNOWN = "unknown"


class Support(msgspec.Struct, frozen=True, kw_only=True):
    """A set of builds; by default, all of them."""

    toolkits: dict[Backend, Range] = msgspec.field(default_factory=lambda: dict.fromkeys(BACKENDS.values(), ANY))
    """The versions of each backend that is in it."""
    archs: tuple[ArchRange, ...] = ()
    torch: Range = ANY
    macros: dict[str, Range] = {}

    def toolkit(self, backend: Backend) -> Range | None:
        return self.toolkits.get(backend)

    def with_toolkit(self, backend: Backend, versions: Range | None) -> "Support":
        """Return a copy with these versions of a backend or, for None, without the backend."""
        toolkits = dict(self.toolkits)
        if versions is None:
            toolkits.pop(backend, None)
        else:
            toolkits[backend] = versions
        return msgspec.structs.replace(self, toolkits=toolkits)

    def has_arch(self, arch: Arch) -> bool:
        """A backend that `archs` says nothing of may have any arch."""
        ranges = [item for item in self.archs if item.first.backend is arch.backend]
        return not ranges or any(arch in item for item in ranges)


class Requires(msgspec.Struct, frozen=True, kw_only=True):
    system: tuple[str, ...] = ()
    cuda: tuple[str, ...] = ()
    build: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()


class Step(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    run: str
    bench: bool = False
    inputs: tuple[str, ...] | None = None
    """None is the whole tree."""
    requires: tuple[str, ...] = ()
    gpu: bool = False
    timeout: float = 3600.0
    memory: int | None = None
    network: bool = False
    git: bool = False
    pass_env: tuple[str, ...] = ()
    baseline: str | None = None
    threshold: float = 0.03
    budget: float = 600.0
    compiler_cache: bool = True


class Variant(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    backend: Backend
    version: Version | None = None
    """Major and minor; None on the CPU."""
    archs: tuple[Arch, ...] = ()
    torch: Version | None = None
    gcc: int | None = None
    python: str | None = None
    image: str | None = None
    env: dict[str, str] = {}
    requires: Requires = Requires()
    build: Step | None = None
    checks: tuple[Step, ...] = ()
    libraries: dict[str, tuple[Arch, ...]] = {}
    """Libraries, by glob, that are meant for only these archs."""
    runs_on: tuple[str, ...] = ()
    gpu_runs_on: tuple[str, ...] = ()
    canary: bool = False
    tiers: tuple[str, ...] = ("pr", "nightly")
    line: int = 0

    @property
    def toolkit(self) -> str:
        return f"{self.backend.label} {self.version}" if self.version else self.backend.label

    @property
    def step_names(self) -> tuple[str, ...]:
        return (BUILD, AUDIT, *(check.name for check in self.checks))

    def needs_gpu(self, step: Step) -> bool:
        return step.gpu and self.backend.is_gpu


class Matrix(msgspec.Struct, frozen=True, kw_only=True):
    root: Path
    path: Path | None = None
    """None where the project has no matrix.yaml."""
    sources: tuple[str, ...] = (".",)
    exclude: tuple[str, ...] = ()
    hipify: Hipify = Hipify.UNKNOWN
    defines: dict[Backend, tuple[str, ...]] = {}
    """Each is `NAME` or `NAME=VALUE`."""
    support: Support = msgspec.field(default_factory=Support)
    downstream: dict[str, Support] = {}
    variants: tuple[Variant, ...] = ()
    release_tags: tuple[str, ...] = RELEASE_TAGS
