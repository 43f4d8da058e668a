"""What to install for a step. Containers and prefixes follow the same recipe."""

import os

import msgspec

from crosswarp.errors import UnavailableError
from crosswarp.matrix import facts
from crosswarp.matrix.archs import Backend
from crosswarp.matrix.model import BUILD, Step, Variant
from crosswarp.matrix.versions import Version

DEFAULT_PYTHON = "3.12"
TORCH_INDEX = "https://download.pytorch.org/whl"


class Recipe(msgspec.Struct, frozen=True):
    python: tuple[str, ...]
    """conda specs."""
    layers: tuple[str, ...]
    """Requirements files, installed in order. The early ones are shared between steps."""


def requirements(variant: Variant, step: Step) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Those of the build, and those that a check adds."""
    build = variant.requires.build + (variant.build.requires if variant.build else ())
    return build, (() if step.name == BUILD else variant.requires.checks + step.requires)


def gcc_version(variant: Variant) -> int:
    if variant.backend is Backend.CUDA and variant.version:
        return variant.gcc or min(12, facts.newest_gcc(variant.version))
    return variant.gcc or (15 if variant.backend is Backend.ROCM else 12)


def cuda_specs(variant: Variant) -> tuple[str, ...]:
    specs = (f"cuda-version={variant.version}", "cuda-nvcc-impl", "cuda-cudart-dev", "cuda-driver-dev", "libcublas-dev")
    builds_with_torch = variant.torch or (variant.build and _torch_specifier(requirements(variant, variant.build)[0]))
    # torch's CUDA headers include these.
    return (*specs, "libcusparse-dev", "libcusolver-dev", "libcurand-dev") if builds_with_torch else specs


def recipe(variant: Variant, step: Step) -> Recipe:
    python: tuple[str, ...] = (f"python={variant.python or DEFAULT_PYTHON}", "pip", "ccache")
    build, check = requirements(variant, step)
    layers = [list(build), list(check)]
    if specifier := _torch_specifier(build + check + ((_pin(variant.torch),) if variant.torch else ())):
        on_gpu = variant.torch or _torch_specifier(build) or variant.needs_gpu(step)
        if variant.backend is not Backend.CPU and on_gpu:
            layers.insert(0, _gpu_torch(variant, specifier))
        else:
            python += (f"pytorch-cpu{specifier.strip('*') and specifier}",)
        # Repeated, so that no later package can swap it for another build.
        layers = [[*layer, _pin(variant.torch)] if layer and variant.torch else layer for layer in layers]
    return Recipe(python, tuple("\n".join(dict.fromkeys(layer)) + "\n" for layer in layers if layer))


def _pin(torch: Version) -> str:
    return f"torch=={torch}" + ".*" * (len(torch) < 3)


def _torch_specifier(texts: tuple[str, ...]) -> str | None:
    """Such as `>=2.4`; `*` for any version, and None if torch isn't asked for."""
    from packaging.requirements import Requirement

    wanted = [item for text in texts if "torch" in text.lower() and (item := Requirement(text)).name.lower() == "torch"]
    return (",".join(str(clause) for item in wanted for clause in item.specifier) or "*") if wanted else None


def _gpu_torch(variant: Variant, specifier: str) -> list[str]:
    """The row's torch, or else the newest that was built for its toolkit, or for the nearest minor version."""
    from crosswarp.matrix.versions import Range

    assert variant.version
    version = variant.version
    builds = [
        (-abs(toolkit.minor - version.minor), torch, toolkit)
        for torch in facts.torch_releases()
        for toolkit in facts.torch_toolkits(torch, variant.backend) or ()
        if toolkit.major == version.major and torch in Range.parse(specifier)
    ]
    if builds:
        _, torch, toolkit = max(builds)
    elif variant.torch:
        torch, toolkit = variant.torch, version
    else:
        raise UnavailableError(f"no torch{specifier.strip('*')} is known for {variant.toolkit}; give the row a `torch`")
    pin = _pin(variant.torch or torch)
    if variant.backend is Backend.CUDA and toolkit == facts.plain_torch_cuda(torch):
        return [pin]
    tag = f"cu{toolkit.major}{toolkit.minor}" if variant.backend is Backend.CUDA else f"rocm{toolkit}"
    return [f"--index-url {os.environ.get('CROSSWARP_TORCH_INDEX') or TORCH_INDEX}/{tag}", pin]
