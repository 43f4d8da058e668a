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
        """Read an item of `support.archs`."""
        text = text.strip()
        # In `gfx90a:xnack+`, the sign belongs to the feature.
        and_later = text.endswith("+") and ":" not in text
        if and_later:
            text = text.removesuffix("+")
        arch = Arch.parse(text)
        if arch.ptx and not arch.suffix:  # plain PTX runs on every later chip
            and_later = True
        return cls(Arch(arch.name), and_later)

    def __contains__(self, arch: Arch) -> bool:
        if arch.backend is not self.first.backend:
            return False
        if self.and_later:
            return arch.number >= self.first.number
        return arch.number == self.first.number

    def __str__(self) -> str:
        if self.and_later:
            return f"{self.first.name}+"
        return self.first.name


def split_archs(text: str) -> list[str]:
    """Split a list at its commas, semicolons and spaces, as in `sm_80,sm_90` or `8.0;9.0+PTX`."""
    return [item for item in re.split(r"[,;\s]+", text) if item]
