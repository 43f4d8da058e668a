"""What pgemm was built with, and what it can do on a device."""

import os
from dataclasses import dataclass
from functools import cache

from pgemm import _core
from pgemm._options import Precision, UnsupportedError

CPU = -1  # what Tensor.get_device() says of it


@dataclass(frozen=True)
class BuildInfo:
    backend: str
    version: str | None
    archs: tuple[str, ...]


@dataclass(frozen=True)
class DeviceInfo:
    name: str
    arch: str
    wave: int
    multiprocessors: int
    precisions: frozenset[Precision]
    fp8: tuple[str, ...]  # torch's names for the FP8 formats that its matrix cores take


@cache
def build_info() -> BuildInfo:
    """The backend (cpu, cuda or rocm), its toolkit's version, and the archs that device code was built for."""
    backend, major, minor, archs = _core.build_info()
    if backend == "cpu":
        return BuildInfo(backend, None, ())
    return BuildInfo(backend, f"{major}.{minor}", tuple(archs.split(",")))


def vendor_blas() -> str:
    """Load the vendor's BLAS and give its name."""
    try:
        return _core.load_vendor()
    except RuntimeError as error:
        raise UnsupportedError(str(error)) from None


def _capability(arch: str) -> int:
    return int(arch.removeprefix("sm_")) if arch.startswith("sm_") else 0


def precisions_of(arch: str) -> frozenset[Precision]:
    if _capability(arch) >= 80:
        return frozenset(Precision)
    # AMD's TF32 rounds differently from NVIDIA's, so it takes a second opt-in, as it does in torch.
    if arch in {"gfx942", "gfx950"} and os.environ.get("HIPBLASLT_ALLOW_TF32") == "1":
        return frozenset({Precision.FLOAT32, Precision.TF32})
    return frozenset({Precision.FLOAT32})


def fp8_of(arch: str) -> tuple[str, ...]:
    if arch == "gfx942":
        return ("float8_e4m3fnuz", "float8_e5m2fnuz")
    if _capability(arch) >= 89 or arch in {"gfx950", "gfx1200", "gfx1201"}:
        return ("float8_e4m3fn", "float8_e5m2")
    return ()


@cache
def device_info(index: int = 0) -> DeviceInfo:
    """Describe the GPU with this index, or the CPU for -1."""
    try:
        # The CPU reduces rows through a model of a GPU block, so it has a wave too.
        name, arch, wave, multiprocessors = ("cpu", "cpu", 64, 1) if index == CPU else _core.device_info(index)
    except RuntimeError as error:
        raise UnsupportedError(str(error)) from None
    precisions = precisions_of(arch)
    if arch.startswith("gfx") and Precision.TF32 in precisions and vendor_blas() != "hipBLASLt":
        precisions -= {Precision.TF32}
    return DeviceInfo(name, arch, wave, multiprocessors, precisions, fp8_of(arch))
