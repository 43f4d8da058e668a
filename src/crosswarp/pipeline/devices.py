"""Whether a variant's GPU checks can run here."""

from crosswarp.backends import Arch
from crosswarp.errors import UnavailableError
from crosswarp.matrix.model import Variant
from crosswarp.runtimes.base import Runtime
from crosswarp.runtimes.choice import may_have_gpu
from crosswarp.runtimes.log import Log
from crosswarp.runtimes.model import Device


def no_gpu(variant: Variant) -> str:
    """Say that this machine lacks the variant's GPU, and what to do."""
    advice = "run it on a machine with one, or take a build there with --export and --from"
    return f"no {variant.backend.vendor} GPU here; {advice}"


def usable_device(runtime: Runtime, variant: Variant, log: Log) -> Device:
    """Find the GPU that a job would get. Raises UnavailableError unless there is one that can run the variant."""
    if not may_have_gpu(variant.backend, runtime.name):
        raise UnavailableError(no_gpu(variant))
    device = runtime.device(variant, log)
    if not device:
        advice = "check its driver and, for containers, the engine's GPU support"
        raise UnavailableError(f"a job in the {runtime.name} runtime sees no {variant.backend.label} GPU; {advice}")
    problem = mismatch(device, variant)
    if problem:
        raise UnavailableError(problem)
    return device


def mismatch(device: Device, variant: Variant) -> str | None:
    """Say why a GPU can't run the variant's code, if it can't."""
    assert variant.version
    if device.newest_major and device.newest_major < variant.version.major:
        return f"the driver here ({device.driver}) is too old for {variant.toolkit}; upgrade it"
    if not variant.backend.runs_on(variant.archs, Arch(device.arch)):
        archs = ", ".join(map(str, variant.archs))
        return f"the GPU here ({device.name}) can't run code for {archs}; add {device.arch} to the row's `archs`"
    return None
