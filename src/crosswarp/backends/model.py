"""The backend protocol, the values that it works with, and the registry of backends.

A backend is a kind of hardware with its toolkit, such as CUDA. To add one, subclass `Backend`, override what applies,
and `register` an instance. The rest of crosswarp asks a variant's backend, or loops over `BACKENDS`.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from crosswarp.backends.device_code import Fit, Format, Image
from crosswarp.backends.tables import tables
from crosswarp.versions import Version

DOCKERFILES = Path(__file__).parents[1] / "containers"


class Arch(msgspec.Struct, frozen=True):
    """A GPU architecture to compile for."""

    name: str
    """Such as `sm_90a`, `gfx942` or `gfx90a:xnack+`."""
    ptx: bool = False
    """Whether the build also keeps code that the driver can compile for later chips."""

    @classmethod
    def parse(cls, text: str) -> "Arch":
        """Read an arch of any backend, in any of its usual spellings."""
        plain = text.lower().replace(" ", "")
        for backend in BACKENDS.values():
            arch = backend.parse_arch(plain)
            if arch:
                return arch
        raise ValueError(f"{text!r} is not a GPU arch; write it like sm_80, sm_90a, sm_90+PTX or gfx942")

    @property
    def backend(self) -> "Backend":
        return _backend_of(self.name)

    @property
    def processor(self) -> str:
        """The name without target features such as `:xnack+`."""
        return self.name.partition(":")[0]

    @property
    def number(self) -> int:
        """90 for sm_90a, 0x90a for gfx90a: later chips of a backend have larger numbers."""
        return self.backend.arch_number(self)

    @property
    def suffix(self) -> str:
        """The `a` or `f` of a target for one chip or one family; else empty."""
        return self.backend.arch_suffix(self)

    def __str__(self) -> str:
        if self.ptx:
            return f"{self.name}+PTX"
        return self.name


class Compiler(msgspec.Struct, frozen=True, kw_only=True):
    """How to find a toolkit's compiler on a machine, and how builds call it."""

    name: str
    home_variable: str
    """The variable that names the toolkit's folder."""
    usual_home: str
    header: str
    """A path below the toolkit's folder, which tells that folder from one that has only a wrapper script."""
    version_pattern: str
    """Finds the version in the output of `--version`."""
    has_known_passes: bool = False
    """Whether inside/preprocess.py can run each of its passes, as `guards --verify` needs."""
    other_home_variables: tuple[str, ...] = ()
    """Other variables in which build tools look for the toolkit's folder."""
    command_variables: tuple[str, ...] = ()
    """Variables that name a program which it runs, such as its host compiler."""
    cmake_language: str | None = None
    """The language that it compiles, in CMake's words. CMake's commands for it go through the compiler cache."""
    launcher_variable: str | None = None
    """A variable from which builds take the command that starts it. The compiler cache puts itself in front."""


class Toolchain(msgspec.Struct, frozen=True, kw_only=True):
    """What a step needs its backend to install."""

    version: Version | None
    with_torch: bool = False
    """Whether the build compiles against torch, whose headers include more of the toolkit."""
    on_gpu: bool = False
    packages: tuple[str, ...] = ()
    """The conda packages that the row adds."""


class Layer(msgspec.Struct, frozen=True):
    """One Dockerfile of a variant's image, with its build arguments."""

    dockerfile: Path
    arguments: dict[str, str] = {}


class SourceSigns(msgspec.Struct, frozen=True, kw_only=True):
    """How a project's files show that they are meant for a backend. By default, nothing does."""

    suffixes: tuple[str, ...] = ()
    header_pattern: str = "(?!)"
    """Matches the start of an included header's name."""
    script_pattern: str = "(?!)"
    """Finds a mention in a build script."""
    words: tuple[str, ...] = ()
    """Words for it in paths and commit messages."""
    cmake_values: tuple[str, ...] = ()
    """What projects call it in their CMake options, the most usual first."""
    macros: tuple[str, ...] = ()
    """Macros that builds often define on it alone."""


class Backend:
    """A kind of hardware with its toolkit. The defaults are those of a backend that has neither.

    There is one instance of each, so compare them with `is`.
    """

    name: ClassVar[str]
    """Its key in matrix.yaml."""
    label: ClassVar[str]
    """Its name in messages."""
    compiler: ClassVar[Compiler | None] = None
    signs: ClassVar[SourceSigns] = SourceSigns()

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<backend {self.name}>"

    @property
    def is_gpu(self) -> bool:
        """Whether it has a toolkit, and so versions, archs and devices."""
        return self.compiler is not None

    # Versions

    usual_support: ClassVar[str] = "*"
    """The versions that `init` guesses a project to support."""

    @property
    def table(self) -> Mapping[str, Any]:
        """Its releases and archs, in the form of a section of toolchains.toml. `facts` reads it."""
        section: Mapping[str, Any] = tables()[self.name]
        return section

    def newest_gcc(self, version: Version) -> int | None:
        """Give the newest gcc that this release accepts as its host compiler, if it has a limit."""
        return None

    def default_gcc(self, version: Version | None) -> int:
        """Give the gcc that is installed for a row which names none."""
        return 12  # that of the default `debian_suite`

    # Archs

    arch_prefix: ClassVar[str | None] = None
    """How the names of its archs start."""
    usual_archs: ClassVar[tuple[str, ...]] = ()
    """The archs that `init` guesses a project to support."""
    arch_variables: ClassVar[tuple[str, ...]] = ()
    """The variables through which builds usually learn the archs."""

    def parse_arch(self, text: str) -> Arch | None:
        """Read an arch, given in lower case. None if it is not one of this backend's."""
        return None

    def arch_number(self, arch: Arch) -> int:
        """Number an arch so that later chips have larger numbers."""
        return int(arch.processor.removeprefix(self.arch_prefix or ""))

    def arch_suffix(self, arch: Arch) -> str:
        """Give the letters after an arch's number, which narrow it to one chip or one family."""
        return ""

    def variables(self, archs: Sequence[Arch]) -> dict[str, str]:
        """Give the variables that make the usual build tools compile for this backend and these archs."""
        return {}

    # Device code

    code_formats: ClassVar[tuple[Format, ...]] = ()
    """The kinds of its device code that the audit can read."""
    runtime_library: ClassVar[str | None] = None
    """Matches the file name of the toolkit's runtime, and captures its major version."""

    def fit(self, image: Image, chip: Arch) -> Fit:
        """Tell how well an image in one of `code_formats` serves a chip."""
        return Fit.NONE

    def best_fit(self, images: Iterable[Image], chip: Arch) -> Fit:
        """Tell how well the best of these images serves a chip."""
        fits = [self.fit(image, chip) for image in images if image.format in self.code_formats]
        return max(fits, default=Fit.NONE)

    def runs_on(self, archs: Sequence[Arch], chip: Arch) -> bool:
        """Tell whether a build for these archs can run on a chip."""
        return chip in archs

    # Devices

    vendor: ClassVar[str] = ""
    device_nodes: ClassVar[tuple[str, ...]] = ()
    """A machine that has none of these files has no such GPU."""
    device_variables: ClassVar[tuple[str, ...]] = ()
    """The variables with which users choose among a machine's GPUs."""
    device_probe: ClassVar[Path | None] = None
    """A script, run inside the variant, that writes the fields of a `Device` as JSON into the file that is its
    argument, or `null` if it sees no GPU."""

    def container_devices(self) -> dict[str, Any]:
        """Give the settings of a Docker host configuration that let a container use the GPU."""
        return {}

    # Environments

    debian_suite: ClassVar[str] = "bookworm"
    """The base of crosswarp's own images."""
    conda_home: ClassVar[str] = "."
    """The toolkit's folder, within the prefix that holds its `conda_packages`."""
    conda_libraries: ClassVar[str] = "lib"
    """The folder of its shared libraries, within that prefix."""

    def has_recipe(self, version: Version | None) -> bool:
        """Tell whether `image_layers` can install this release."""
        return not self.is_gpu

    def image_layers(self, toolchain: Toolchain) -> list[Layer]:
        """List the layers that put the toolkit on top of gcc."""
        return []

    def example_image(self, version: Version | None) -> str | None:
        """Name a vendor's image for a release that has no recipe."""
        return None

    def is_in_conda(self, version: Version | None) -> bool:
        """Tell whether `conda_packages` can install this release, as the prefix runtime needs."""
        return not self.is_gpu

    def conda_packages(self, toolchain: Toolchain) -> tuple[str, ...]:
        """List the conda-forge packages that make up the toolkit."""
        return ()

    # torch

    torch_attribute: ClassVar[str | None] = None
    """The attribute of `torch.version` that holds its version."""

    uses_hipify: ClassVar[bool] = False
    """Whether torch's extension builder rewrites CUDA sources for it."""

    def torch_index(self, torch: Version, toolkit: Version) -> str | None:
        """Name the folder of PyTorch's index that has this build. None for the one in the default package index."""
        return None


BACKENDS: dict[str, Backend] = {}
"""Every backend, by name."""


def register(backend: Backend) -> Backend:
    """Make a backend known to matrix.yaml and to every command."""
    BACKENDS[backend.name] = backend
    return backend


def cpu_backends() -> list[Backend]:
    return [backend for backend in BACKENDS.values() if not backend.is_gpu]


def gpu_backends() -> list[Backend]:
    """List the backends that have a toolkit."""
    return [backend for backend in BACKENDS.values() if backend.is_gpu]


@cache
def _backend_of(arch_name: str) -> Backend:
    for backend in BACKENDS.values():
        if backend.arch_prefix and arch_name.startswith(backend.arch_prefix):
            return backend
    raise ValueError(f"no backend has an arch {arch_name!r}")
