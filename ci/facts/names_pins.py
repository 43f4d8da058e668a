"""The packages whose headers the name facts are read from.

    python -m ci.facts.names_pins    pins the last update of every CUDA and torch release that is on PyPI

ROCm has no such index, so its pins are edited by hand.
"""

import re
from pathlib import Path

import msgspec

from ci.facts import wheels

PATH = Path(__file__).with_name("names_pins.json")
OLDEST_CUDA = (11, 8)
OLDEST_TORCH = (2, 4)
# Before CUDA 13 the device intrinsics are in nvcc's wheel, and from then on in one of their own.
_WITH_HEADERS = re.compile(r"nvidia-(cuda-(runtime|cccl|crt|profiler-api)|cublas)(-cu\d+)?|nvidia-cuda-nvcc-cu\d+")


class DebianPackage(msgspec.Struct, frozen=True):
    path: str
    """Its place in the archive's pool."""
    sha256: str


class RocmPins(msgspec.Struct, frozen=True, omit_defaults=True):
    covers: tuple[str, ...]
    """The beginnings of the public headers that these packages have in full. Of any other, nothing is known."""
    triton: str | None = None
    debian: tuple[DebianPackage, ...] = ()
    borrowed: tuple[DebianPackage, ...] = ()
    """Packages of another release, which the headers need in order to parse. Their names are not counted."""


class Pins(msgspec.Struct, frozen=True):
    cuda: dict[str, list[str]]
    torch: dict[str, str]
    torch_needs: list[str]
    """The CUDA wheels that every torch is parsed with. Their names are not counted."""
    rocm: dict[str, RocmPins]


def load() -> Pins:
    return msgspec.json.decode(PATH.read_bytes(), type=Pins)


def refresh() -> None:
    """Pin what the index has now."""
    cuda = {}
    for release, toolkit in wheels.newest_of_each_release("cuda-toolkit").items():
        if toolkit.version.release < OLDEST_CUDA:
            continue
        filenames = set()
        for requirement in wheels.requirements(toolkit):
            if _WITH_HEADERS.fullmatch(requirement.name):
                filenames.add(wheels.newest_matching(requirement).filename)
        cuda[release] = sorted(filenames)

    torch = {}
    for release, wheel in wheels.newest_of_each_release("torch").items():
        if wheel.version.release >= OLDEST_TORCH:
            torch[release] = wheel.filename

    pins = msgspec.structs.replace(load(), cuda=cuda, torch=torch)
    PATH.write_bytes(msgspec.json.format(msgspec.json.encode(pins), indent=2) + b"\n")


if __name__ == "__main__":
    refresh()
