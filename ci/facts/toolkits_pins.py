"""The versions of each CUDA release's compiler packages, which toolkits.py installs."""

from enum import StrEnum, auto
from functools import cache
from pathlib import Path

import msgspec

from ci.facts import wheels
from crosswarp.versions import Version

PATH = Path(__file__).with_suffix(".json")


class NvccSource(StrEnum):
    DEBIAN = auto()
    CONDA = auto()
    WHEELS = auto()


class Pins(msgspec.Struct, frozen=True):
    """The versions of one CUDA release's packages."""

    compiler: str
    runtime: str
    cccl: str
    nvcc_source: NvccSource | None


@cache
def load() -> dict[str, Pins]:
    """Give the pins by release, oldest first."""
    return msgspec.json.decode(PATH.read_bytes(), type=dict[str, Pins])


def refresh() -> None:
    """Pin each release that is newer than those pinned, to the packages that NVIDIA's cuda-toolkit wheel names."""
    pins = dict(load())
    newest = max(map(Version.parse, pins))
    for release, toolkit in wheels.newest_of_each_release("cuda-toolkit").items():
        if Version.parse(release) > newest:
            pins[release] = _pins_of(toolkit)
    PATH.write_bytes(msgspec.json.format(msgspec.json.encode(pins)) + b"\n")
    load.cache_clear()


def _pins_of(toolkit: wheels.Wheel) -> Pins:
    requirements = {requirement.name: requirement for requirement in wheels.requirements(toolkit)}

    def version(project: str) -> str:
        return str(wheels.newest_matching(requirements[project]).version)

    return Pins(
        version("nvidia-cuda-nvcc"), version("nvidia-cuda-runtime"), version("nvidia-cuda-cccl"), NvccSource.WHEELS
    )
