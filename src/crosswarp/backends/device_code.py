"""Compiled code for a GPU, and how well it serves a chip."""

from enum import IntEnum, StrEnum

import msgspec


class Format(StrEnum):
    SASS = "SASS"
    PTX = "PTX"
    LTO = "LTO-IR"
    GFX = "gfx"


class Image(msgspec.Struct, frozen=True, order=True, omit_defaults=True):
    """The code of one source file for one target."""

    format: Format
    arch: str
    """Such as `sm_90a`, for PTX too, or `gfx90a:xnack-`."""
    compiled_as: str = ""
    """The older arch whose branches SASS holds, as with `-gencode arch=compute_80,code=sm_90`."""


class Fit(IntEnum):
    """How well device code serves a chip, worst first."""

    NONE = 0
    JIT = 1
    """The driver must compile it first."""
    COMPATIBLE = 2
    """It runs as it is, but was compiled for another target, and so without the chip's own branches."""
    NATIVE = 3
