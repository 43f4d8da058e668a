"""Ranges and lists of GPU archs, as users write them."""

import re

import msgspec

from crosswarp.backends.model import Arch


class ArchRange(msgspec.Struct, frozen=True):
    """A set of archs. `sm_90` means that chip, with sm_90a included; `sm_75+` means that chip and all later ones."""

    first: Arch
    and_later: bool = False

    @classmethod
    def parse(cls, text: str) -> "ArchRange":
        """Read an item of `support.archs`."""
        text = text.strip()
        # In `gfx90a:xnack+`, the `+` turns the xnack feature on, and doesn't mean "and later".
        and_later = text.endswith("+") and ":" not in text
        if and_later:
            text = text.removesuffix("+")
        arch = Arch.parse(text)
        if arch.ptx and not arch.suffix:  # PTX with no `a` or `f` suffix runs on every later chip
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
