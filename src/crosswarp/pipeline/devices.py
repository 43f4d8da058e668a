"""Whether a variant's GPU checks can run here."""

from crosswarp.backends import CUDA, Arch
from crosswarp.errors import UnavailableError
from crosswarp.matrix.model import Variant
from crosswarp.runtimes.base import Runtime
from crosswarp.runtimes.choice import may_have_gpu
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import Device


def no_gpu(variant: Variant) -> str:
    vendor = "NVIDIA" if variant.backend is CUDA else "AMD"
    return f"no {vendor} GPU here; run it on a machine with one, or take a build there with --export and --from"


def usable_device(runtime: Runtime, variant: Variant, log: Log) -> Device:
    if not may_have_gpu(variant.backend, runtime.name):
        raise UnavailableError(no_gpu(variant))
    if not (device := runtime.device(variant, log)):
        advice = "check its driver and, for containers, the engine's GPU support"
        raise UnavailableError(f"a job in the {runtime.name} runtime sees no {variant.backend.label} GPU; {advice}")
    if problem := mismatch(device, variant):
        raise UnavailableError(problem)
    return device


def mismatch(device: Device, variant: Variant) -> str | None:
    from crosswarp.audit.compatibility import best_fit
    from crosswarp.backends.device_code import Format, Image

    assert variant.version
    if device.newest_major and device.newest_major < variant.version.major:
        return f"the driver here ({device.driver}) is too old for {variant.toolkit}; upgrade it"
    native = Format.SASS if variant.backend is CUDA else Format.GFX
    images = [Image(native, arch.processor) for arch in variant.archs]
    images += [Image(Format.PTX, arch.name) for arch in variant.archs if arch.ptx]
    if not best_fit(images, Arch(device.arch)):
        archs = ", ".join(map(str, variant.archs))
        return f"the GPU here ({device.name}) can't run code for {archs}; add {device.arch} to the row's `archs`"
    return None
