"""The device code of a library, by source file.

Each source file gives one unit, and the unit has one image for each target that the file was compiled for:

    gemm.cu    SASS sm_80, SASS sm_90, PTX sm_90
    hopper.cu  SASS sm_90a

The GPU runtime picks an image for each unit separately, so a chip may be able to run only part of a library.
"""

from collections.abc import Iterable

import msgspec

from crosswarp.backends import Backend
from crosswarp.backends.device_code import Format, Image

EMPTY_IMAGE_BYTES = 1 << 16
"""An image larger than this is assumed to have a kernel, and isn't searched. An empty image is a few kilobytes."""
NO_DEVICE_CODE = "no device code"


class Unit(msgspec.Struct, frozen=True):
    """One source file's device code."""

    images: tuple[Image, ...]
    empty: bool = False
    """Whether it defines no function. nvcc adds an empty unit for its default arch when it links, which we ignore."""
    relocatable: bool = False
    """Whether it is an input of a device link (`-rdc=true`), which is kept beside the linked code."""


def images_of(units: Iterable[Unit]) -> set[Image]:
    """Collect the images of several units."""
    images: set[Image] = set()
    for unit in units:
        images.update(unit.images)
    return images


def has_code_for(images: Iterable[Image], backend: Backend) -> bool:
    """Tell whether any of the images is this backend's kind of code."""
    return any(image.format in backend.code_formats for image in images)


def describe(images: Iterable[Image]) -> str:
    """List images for a message, as in `SASS sm_80 sm_90; PTX sm_90`."""
    ordered = sorted(set(images), key=_oldest_first)
    parts = []
    for code_format in Format:
        archs = " ".join(_label(image) for image in ordered if image.format is code_format)
        if not archs:
            continue
        if code_format is Format.GFX:  # `gfx942` needs no label for its format
            parts.append(archs)
        else:
            parts.append(f"{code_format} {archs}")
    return "; ".join(parts) or NO_DEVICE_CODE


def _oldest_first(image: Image) -> tuple[int, str]:
    """Sort by the length of the chip's name first, so that sm_90a comes before sm_100."""
    # Drop AMD's features (`:xnack-`) and NVIDIA's suffixes (`a`, `f`).
    chip = image.arch.partition(":")[0].rstrip("af")
    return len(chip), image.arch


def _label(image: Image) -> str:
    if image.compiled_as:
        return f"{image.arch} (compiled as {image.compiled_as})"
    return image.arch
