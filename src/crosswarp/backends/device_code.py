"""Types that describe compiled GPU code, and whether it can run on a given chip."""

from enum import IntEnum, StrEnum

import msgspec


class Format(StrEnum):
    SASS = "SASS"  # NVIDIA's machine code
    PTX = "PTX"  # NVIDIA's intermediate code, which the driver compiles at first use
    LTO = "LTO-IR"  # NVIDIA's input for link-time optimisation, which can't run until it is linked
    GFX = "gfx"  # AMD's code objects


class Image(msgspec.Struct, frozen=True, order=True, omit_defaults=True):
    """The compiled GPU code of one source file for one target. It has nothing to do with container images."""

    format: Format
    arch: str
    """Such as `sm_90a` or `gfx90a:xnack-`. PTX is also named `sm_90`, not `compute_90`."""
    compiled_as: str = ""
    """Usually empty. For SASS that was generated from an older arch's PTX, it is that older arch.

    With `-gencode arch=compute_80,code=sm_90`, the code runs on sm_90, but `__CUDA_ARCH__` selected sm_80's branches.
    """


class Fit(IntEnum):
    """How well compiled GPU code matches a chip, worst first."""

    NONE = 0
    """The code can't run on the chip."""
    JIT = 1
    """The driver must compile the code first."""
    COMPATIBLE = 2
    """The code runs, but was compiled for another target, so it lacks the `#if` branches for this chip."""
    NATIVE = 3
    """The code was compiled for this very chip."""
