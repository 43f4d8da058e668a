"""What to install for a step. Containers and prefixes follow the same recipe."""

import re
from collections.abc import Iterable

import msgspec

from crosswarp import settings
from crosswarp.backends import CPU, facts
from crosswarp.errors import UnavailableError, UsageError
from crosswarp.matrix.model import BUILD, Step, Variant
from crosswarp.versions import ANY, Range, Version

DEFAULT_PYTHON = "3.12"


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
    return variant.gcc or variant.backend.default_gcc(variant.version)


def cuda_specs(variant: Variant) -> tuple[str, ...]:
    specs = (f"cuda-version={variant.version}", "cuda-nvcc-impl", "cuda-cudart-dev", "cuda-driver-dev", "libcublas-dev")
    builds_with_torch = variant.torch or (variant.build and torch_range(requirements(variant, variant.build)[0]))
    # torch's CUDA headers include these.
    for_torch = ("libcusparse-dev", "libcusolver-dev", "libcurand-dev") if builds_with_torch else ()
    return tuple(dict.fromkeys((*specs, *for_torch, *variant.requires.cuda)))


def recipe(variant: Variant, step: Step) -> Recipe:
    build, check = requirements(variant, step)
    layers = [list(build), list(check)]
    torch, more = variant.torch, []
    if wanted := torch_range(build + check + ((_pin(torch),) if torch else ())):
        if variant.backend is not CPU and (torch or torch_range(build) or variant.needs_gpu(step)):
            torch, index = _gpu_torch(variant, wanted)
            # A later layer would take another patch release from the default index, and so for another toolkit.
            limits = [f"torch{part}" for part in str(wanted).split(",") if re.fullmatch(r"[<=!]=?\d+\.\d+\.\d+", part)]
            layers.insert(0, [*index, _pin(torch), *limits])
        else:
            more = [f"pytorch-cpu{wanted if wanted != ANY else ''}"]
        # Repeated, so that no later package can swap it for another build.
        layers = [[*layer, _pin(torch)] if layer and torch else layer for layer in layers]
    python = variant.python or (torch and facts.torch_python(torch)) or DEFAULT_PYTHON
    texts = tuple("\n".join(dict.fromkeys(layer)) + "\n" for layer in layers if layer)
    return Recipe((f"python={python}", "pip", "ccache", *more), texts)


def _pin(torch: Version) -> str:
    return f"torch=={torch}" + ".*" * (len(torch) < 3)


def torch_range(texts: Iterable[str]) -> Range | None:
    """The versions that these requirements allow on Linux, less marks like `a0` or `+cpu`; None if none is torch."""
    from packaging.requirements import Requirement

    named = [item for text in texts if "torch" in text.lower() and (item := Requirement(text)).name.lower() == "torch"]
    target = {"sys_platform": "linux", "platform_system": "Linux", "python_version": DEFAULT_PYTHON}
    if not (wanted := [item for item in named if not item.marker or item.marker.evaluate(target)]):
        return None
    clauses = (re.match(r"[<>~!]?=?=?\d+(\.\d+){0,2}(\.\*)?", str(part)) for item in wanted for part in item.specifier)
    text = ",".join(dict.fromkeys(clause[0] for clause in clauses if clause))
    try:
        return Range.parse(text or "*")
    except ValueError:
        raise UsageError(f"no torch is {text}; make the row's `torch` and `requires` agree") from None


def _gpu_torch(variant: Variant, wanted: Range) -> tuple[Version, list[str]]:
    """The row's torch, or else the newest built for its toolkit or the nearest minor version; and its index."""
    assert variant.version
    version = variant.version
    builds = [
        (-abs(toolkit.minor - version.minor), torch, toolkit)
        for torch in facts.torch_releases()
        for toolkit in facts.torch_toolkits(torch, variant.backend) or ()
        if toolkit.major == version.major and torch in wanted
    ]
    if builds:
        _, torch, toolkit = max(builds)
    elif variant.torch:
        torch, toolkit = variant.torch, version
    else:
        raise UnavailableError(
            f"no torch{str(wanted).strip('*')} is known for {variant.toolkit}; give the row a `torch`"
        )
    tag = variant.backend.torch_index(torch, toolkit)
    if not tag:
        return variant.torch or torch, []
    index = settings.torch_index()
    return variant.torch or torch, [f"--index-url {index}/{tag}"]
