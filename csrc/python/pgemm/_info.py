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


def has_tf32(arch: str) -> bool:
    if arch.startswith("sm_"):
        return int(arch.removeprefix("sm_")) >= 80
    # AMD's TF32 rounds differently from NVIDIA's, so it takes a second opt-in, as it does in torch.
    return arch in {"gfx942", "gfx950"} and os.environ.get("HIPBLASLT_ALLOW_TF32") == "1"


@cache
def device_info(index: int = 0) -> DeviceInfo:
    """Describe the GPU with this index, or the CPU for -1."""
    if index == CPU:
        return DeviceInfo("cpu", "cpu", 1, 1, frozenset({Precision.FLOAT32}))
    try:
        name, arch, wave, multiprocessors = _core.device_info(index)
    except RuntimeError as error:
        raise UnsupportedError(str(error)) from None
    precisions = {Precision.FLOAT32, Precision.TF32} if has_tf32(arch) else {Precision.FLOAT32}
    return DeviceInfo(name, arch, wave, multiprocessors, frozenset(precisions))
