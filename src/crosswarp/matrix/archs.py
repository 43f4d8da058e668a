"""Backends, and the GPU architectures that they compile for."""

import re
from enum import StrEnum

import msgspec

_SM = re.compile(r"(?:sm_?)?([0-9]{1,2})\.?([0-9])([af]?)(\+ptx)?")
_GFX = re.compile(r"gfx[0-9]{1,2}[0-9a-f]{2}(?::(?:xnack|sramecc)[+-])*|gfx[0-9]{1,2}(?:-[0-9])?-generic")


class Backend(StrEnum):
    CPU = "cpu"
    CUDA = "cuda"
    ROCM = "rocm"

    @property
    def label(self) -> str:
        return {"cpu": "CPU", "cuda": "CUDA", "rocm": "ROCm"}[self]


class Arch(msgspec.Struct, frozen=True):
    name: str
    """Such as `sm_90a`, `gfx942` or `gfx90a:xnack+`."""
    ptx: bool = False

    @classmethod
    def parse(cls, text: str) -> "Arch":
        plain = text.lower().replace(" ", "")
        if match := _SM.fullmatch(plain):
            return cls(f"sm_{match[1]}{match[2]}{match[3]}", bool(match[4]))
        if _GFX.fullmatch(plain):
            return cls(plain)
        raise ValueError(f"{text!r} is not a GPU arch; write it like sm_80, sm_90a, sm_90+PTX or gfx942")

    @property
    def backend(self) -> Backend:
        return Backend.CUDA if self.name.startswith("sm_") else Backend.ROCM

    @property
    def processor(self) -> str:
        """The name without ROCm's target features."""
        return self.name.partition(":")[0]

    @property
    def number(self) -> int:
        """90 for sm_90a, 0x90a for gfx90a: later chips of a backend have larger numbers."""
        if self.backend is Backend.CUDA:
            return int(self.name[3:].rstrip("af"))
        if self.name.endswith("-generic"):
            major, _, minor = self.name[3:-8].partition("-")
            return int(f"{major}{minor or 0}0", 16)
        return int(self.processor[3:], 16)

    @property
    def suffix(self) -> str:
        """The `a` or `f` of an arch-specific or family-specific CUDA target."""
        return self.name[3:].lstrip("0123456789") if self.backend is Backend.CUDA else ""

    def __str__(self) -> str:
        return self.name + "+PTX" * self.ptx


class ArchRange(msgspec.Struct, frozen=True):
    """One chip with its `a` and `f` forms or, written `sm_75+`, that chip and all later ones."""

    first: Arch
    and_later: bool = False

    @classmethod
    def parse(cls, text: str) -> "ArchRange":
        text = text.strip()
        and_later = text.endswith("+") and ":" not in text
        arch = Arch.parse(text[:-1] if and_later else text)
        # PTX runs on every later chip.
        return cls(Arch(arch.name), and_later or (arch.ptx and not arch.suffix))

    def __contains__(self, arch: Arch) -> bool:
        if arch.backend is not self.first.backend:
            return False
        return arch.number >= self.first.number if self.and_later else arch.number == self.first.number

    def __str__(self) -> str:
        return self.first.name + "+" * self.and_later


def split_archs(text: str) -> list[str]:
    """The items of a list written as on a command line or in TORCH_CUDA_ARCH_LIST."""
    return [item for item in re.split(r"[,;\s]+", text) if item]
