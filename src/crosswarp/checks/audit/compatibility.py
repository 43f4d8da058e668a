"""Which device code runs on which chip."""

from collections.abc import Iterable
from enum import IntEnum

from crosswarp.checks.audit.images import Format, Image
from crosswarp.matrix.archs import Arch, Backend

# These chips share no SASS with the others of their major version.
_TEGRA = {32, 53, 62, 72, 87, 101}
_GENERIC = {
    "gfx9-generic": "gfx900 gfx902 gfx904 gfx906 gfx909 gfx90c",
    "gfx9-4-generic": "gfx942 gfx950",
    "gfx10-1-generic": "gfx1010 gfx1011 gfx1012 gfx1013",
    "gfx10-3-generic": "gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036",
    "gfx11-generic": "gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153",
    "gfx12-generic": "gfx1200 gfx1201",
}


class Fit(IntEnum):
    """How well device code serves a chip, worst first."""

    NONE = 0
    JIT = 1
    """The driver must compile it first."""
    COMPATIBLE = 2
    """It runs as it is, but was compiled for another target, and so without the chip's own branches."""
    NATIVE = 3


def backend_of(image: Image) -> Backend:
    return Backend.ROCM if image.format is Format.GFX else Backend.CUDA


def best_fit(images: Iterable[Image], wanted: Arch) -> Fit:
    judge = _cuda_fit if wanted.backend is Backend.CUDA else _rocm_fit
    return max((judge(image, wanted) for image in images if backend_of(image) is wanted.backend), default=Fit.NONE)


def has_ptx(images: Iterable[Image], wanted: Arch) -> bool:
    """Whether there is PTX for the arch itself. Older PTX lacks its branches, and `a` or `f` PTX its reach."""
    return any(image.format is Format.PTX and image.arch == wanted.name for image in images)


def _cuda_fit(image: Image, wanted: Arch) -> Fit:
    built = Arch(image.arch)
    # A target with a suffix asks for instructions that plainer code was compiled without.
    if (
        image.format is Format.LTO
        or built.suffix not in {"": ("", "a", "f"), "f": ("a", "f"), "a": ("a",)}[wanted.suffix]
    ):
        return Fit.NONE
    same_family = built.number // 10 == wanted.number // 10 and not {built.number, wanted.number} & _TEGRA
    carries_over = built.suffix != "a" and (same_family or (image.format is Format.PTX and not built.suffix))
    if built.number == wanted.number or (built.number < wanted.number and carries_over):
        if image.format is Format.PTX:
            return Fit.JIT
        if built.number < wanted.number or image.compiled_as:
            return Fit.COMPATIBLE
        return Fit.NATIVE
    return Fit.NONE


def _rocm_fit(image: Image, wanted: Arch) -> Fit:
    processor, *features = image.arch.split(":")
    if processor == "amdgcnspirv":
        return Fit.JIT
    if wanted.processor not in (processor, *_GENERIC.get(processor, "").split()):
        return Fit.NONE
    # Code with a feature set runs only in that mode, and xnack is off unless someone turns it on.
    mode = {"xnack": "-"} | {feature[:-1]: feature[-1] for feature in wanted.name.split(":")[1:]}
    if any(mode.get(feature[:-1], feature[-1:]) != feature[-1:] for feature in features):
        return Fit.NONE
    return Fit.NATIVE if processor == wanted.processor else Fit.COMPATIBLE
