"""Which backend and which chips a library's device code serves."""

from collections.abc import Iterable

from crosswarp.backends import Arch, Backend, gpu_backends
from crosswarp.backends.device_code import Fit, Format, Image


def backend_of(image: Image) -> Backend:
    return next(backend for backend in gpu_backends() if image.format in backend.code_formats)


def best_fit(images: Iterable[Image], wanted: Arch) -> Fit:
    return wanted.backend.best_fit(images, wanted)


def has_ptx(images: Iterable[Image], wanted: Arch) -> bool:
    """Tell whether there is PTX for the arch itself. Older PTX lacks its branches, and `a` or `f` PTX its reach."""
    return any(image.format is Format.PTX and image.arch == wanted.name for image in images)
