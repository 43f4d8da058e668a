"""Ranges and lists of GPU archs, as users write them."""

import re

import msgspec

from crosswarp.backends.model import Arch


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
