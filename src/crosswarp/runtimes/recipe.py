"""Works out what to install for a step. Containers and prefixes follow the same recipe.

Most of the work is choosing a torch, which is published once for each toolkit. docs/matrix.md has the cases.
"""

import re
from collections.abc import Iterable

import msgspec

from crosswarp import settings
from crosswarp.backends import facts
from crosswarp.backends.model import Toolchain
from crosswarp.errors import UnavailableError, UsageError
from crosswarp.matrix.model import BUILD, Step, Variant
from crosswarp.versions import ANY, Range, Version

DEFAULT_PYTHON = "3.12"

# What markers such as `; sys_platform == "darwin"` are evaluated against.
_TARGET = {"sys_platform": "linux", "platform_system": "Linux", "python_version": DEFAULT_PYTHON}
# The part of a requirement's clause that `Range` can read: `>=2.1.0` of `>=2.1.0a0`.
_PLAIN_CLAUSE = re.compile(r"[<>~!]?=?=?\d+(\.\d+){0,2}(\.\*)?")
# A clause that may rule out the newest patch of a release: `==2.3.0`, `<2.5.1` or `!=2.4.1`.
_PATCH_LIMIT = re.compile(r"[<=!]=?\d+\.\d+\.\d+")


class Recipe(msgspec.Struct, frozen=True):
    """The Python side of a step's environment."""

    python: tuple[str, ...]
    """The conda packages: Python itself, and what comes with it."""
    layers: tuple[str, ...]
    """The text of requirements files, to install in this order. The early ones are shared between steps."""


class TorchBuild(msgspec.Struct, frozen=True):
    """One published build of torch."""

    torch: Version
    toolkit: Version


def build_requirements(variant: Variant) -> tuple[str, ...]:
    """List the Python packages of the build. Every check gets them too."""
    if variant.build is None:
        return variant.requires.build
    return variant.requires.build + variant.build.requires


def check_requirements(variant: Variant, step: Step) -> tuple[str, ...]:
    """List the Python packages that a step needs beyond the build's."""
    if step.name == BUILD:
        return ()
    return variant.requires.checks + step.requires


def gcc_version(variant: Variant) -> int:
    """Give the major version of the gcc to install."""
    return variant.gcc or variant.backend.default_gcc(variant.version)


def toolchain(variant: Variant, step: Step) -> Toolchain:
    """Say what the variant's backend must install for a step."""
    build_requires_torch = variant.build is not None and torch_range(build_requirements(variant)) is not None
    return Toolchain(
        version=variant.version,
        with_torch=variant.torch is not None or build_requires_torch,
        on_gpu=variant.needs_gpu(step),
        packages=variant.requires.for_toolkit(variant.backend),
    )


def recipe(variant: Variant, step: Step) -> Recipe:
    """Choose the Python and the packages for a step."""
    layers = [build_requirements(variant), check_requirements(variant, step)]
    conda_packages = ["pip", "ccache"]

    torch = variant.torch
    allowed_torch = _allowed_torch(variant, step)
    if allowed_torch and _needs_gpu_torch(variant, step):
        build = _choose_gpu_torch(variant, allowed_torch)
        torch = variant.torch or build.torch
        torch_layer = (*_index_option(variant, build), _pin(torch), *_patch_limits(allowed_torch))
        layers.insert(0, torch_layer)
    elif allowed_torch == ANY:
        conda_packages.append("pytorch-cpu")
    elif allowed_torch:
        conda_packages.append(f"pytorch-cpu{allowed_torch}")

    python = _python_version(variant, torch)
    files = [_requirements_file(layer, torch) for layer in layers if layer]
    return Recipe(python=(f"python={python}", *conda_packages), layers=tuple(files))


def torch_range(texts: Iterable[str]) -> Range | None:
    """Give the torch versions that these requirements allow on Linux, or None if none of them asks for torch."""
    is_required = False
    clauses = []
    for text in texts:
        if "torch" not in text.lower():  # the usual case, without a slow import
            continue
        from packaging.requirements import Requirement

        requirement = Requirement(text)
        if requirement.name.lower() != "torch":
            continue
        if requirement.marker and not requirement.marker.evaluate(_TARGET):
            continue
        is_required = True
        for specifier in requirement.specifier:
            clause = _PLAIN_CLAUSE.match(str(specifier))
            if clause and clause[0] not in clauses:
                clauses.append(clause[0])

    if not is_required:
        return None
    if not clauses:
        return ANY
    all_clauses = ",".join(clauses)
    try:
        return Range.parse(all_clauses)
    except ValueError:
        raise UsageError(f"no torch is {all_clauses}; make the row's `torch` and `requires` agree") from None


def _allowed_torch(variant: Variant, step: Step) -> Range | None:
    """Give the torch versions that suit both the step's requirements and the row. None if it needs no torch."""
    requirements = [*build_requirements(variant), *check_requirements(variant, step)]
    if variant.torch:
        requirements.append(_pin(variant.torch))
    return torch_range(requirements)


def _needs_gpu_torch(variant: Variant, step: Step) -> bool:
    """Tell whether a step's torch must be built for the toolkit. The CPU build is much smaller, where it will do."""
    if not variant.backend.is_gpu:
        return False
    if variant.torch or variant.needs_gpu(step):
        return True
    # What was compiled against a torch must be checked with the same one.
    return torch_range(build_requirements(variant)) is not None


def _choose_gpu_torch(variant: Variant, allowed: Range) -> TorchBuild:
    """Choose the newest allowed torch that was built for the variant's toolkit, or for the nearest minor version."""
    version = variant.version
    assert version
    builds = []
    for torch in facts.torch_releases():
        for toolkit in facts.torch_toolkits(torch, variant.backend) or ():
            if torch in allowed and toolkit.major == version.major:
                builds.append(TorchBuild(torch, toolkit))

    def preference(build: TorchBuild) -> tuple[int, Version, Version]:
        distance = abs(build.toolkit.minor - version.minor)
        return -distance, build.torch, build.toolkit

    if builds:
        return max(builds, key=preference)
    if variant.torch:  # the tables don't have it, so take the row's word that it exists
        return TorchBuild(variant.torch, version)
    shown_range = str(allowed).strip("*")
    raise UnavailableError(f"no torch{shown_range} is known for {variant.toolkit}; give the row a `torch`")


def _index_option(variant: Variant, build: TorchBuild) -> list[str]:
    """Give the line that sends pip to PyTorch's own index, unless the default index has this build."""
    folder = variant.backend.torch_index(build.torch, build.toolkit)
    if not folder:
        return []
    return [f"--index-url {settings.torch_index()}/{folder}"]


def _pin(torch: Version) -> str:
    """Write the requirement for one torch: `torch==2.7.1`, or `torch==2.7.*` for any patch."""
    has_patch = len(torch) >= 3
    if has_patch:
        return f"torch=={torch}"
    return f"torch=={torch}.*"


def _patch_limits(allowed: Range) -> list[str]:
    """Give the requirements that decide which patch of torch is installed.

    They go in torch's own layer. In a later one, pip would meet them from the default index, and so replace our torch
    with a build for another toolkit.
    """
    clauses = str(allowed).split(",")
    return [f"torch{clause}" for clause in clauses if _PATCH_LIMIT.fullmatch(clause)]


def _python_version(variant: Variant, torch: Version | None) -> str:
    if variant.python:
        return variant.python
    if torch:  # an old torch has no build for the default Python
        return facts.torch_python(torch) or DEFAULT_PYTHON
    return DEFAULT_PYTHON


def _requirements_file(requirements: Iterable[str], torch: Version | None) -> str:
    """Write one layer's file. Each repeats torch's version, so that no later package can swap it for another."""
    lines = list(requirements)
    if torch:
        lines.append(_pin(torch))
    return "\n".join(dict.fromkeys(lines)) + "\n"
