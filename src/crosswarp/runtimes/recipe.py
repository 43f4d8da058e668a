"""Works out what to install for a step. The container and prefix runtimes both use this "recipe".

Most of the work is choosing a torch build, because each torch release has a separate build for each toolkit version.
docs/matrix.md lists the cases. A "layer" here is a group of Python requirements that one `pip install` installs.
"""

import re
from collections.abc import Iterable

import msgspec

from crosswarp import settings
from crosswarp.backends import facts
from crosswarp.backends.model import Toolchain
from crosswarp.errors import UnavailableError
from crosswarp.matrix.model import BUILD, Step, Variant
from crosswarp.matrix.requirements import DEFAULT_PYTHON, build_requirements, torch_range
from crosswarp.versions import ANY, Range, Version

# Matches a version specifier that may exclude a release's newest patch version: `==2.3.0`, `<2.5.1` or `!=2.4.1`.
_PATCH_LIMIT = re.compile(r"[<=!]=?\d+\.\d+\.\d+")


class Recipe(msgspec.Struct, frozen=True):
    """The Python interpreter and packages of a step's environment."""

    conda_specs: tuple[str, ...]
    """The conda packages to install: first Python itself, as in `python=3.12`, and then pip and others."""
    requirements_texts: tuple[str, ...]
    """The contents of requirements files, to install in this order. Steps share the first ones."""


class TorchBuild(msgspec.Struct, frozen=True):
    """One published build of torch."""

    torch: Version
    toolkit: Version


def check_requirements(variant: Variant, step: Step) -> tuple[str, ...]:
    """List the Python packages that a step needs beyond the build's."""
    if step.name == BUILD:
        return ()
    return variant.requires.checks + step.requires


def gcc_version(variant: Variant) -> int:
    """Give the major version of the gcc to install."""
    return variant.gcc or variant.backend.default_gcc(variant.version)


def toolchain(variant: Variant, step: Step) -> Toolchain:
    """Describe what the variant's backend must install for a step."""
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
    conda_packages = ["pip", "ccache", "strace"]

    torch = variant.torch
    allowed_torch = _allowed_torch(variant, step)
    if allowed_torch and _needs_gpu_torch(variant, step):
        build = _choose_gpu_torch(variant, allowed_torch)
        torch = variant.torch or build.torch
        torch_layer = (*_index_option(variant, build), _torch_pin(torch), *_patch_limits(allowed_torch))
        layers.insert(0, torch_layer)
    elif allowed_torch == ANY:  # in this case and the next, conda-forge's CPU-only torch is enough
        conda_packages.append("pytorch-cpu")
    elif allowed_torch:
        conda_packages.append(f"pytorch-cpu{allowed_torch}")

    python = _python_version(variant, torch)
    texts = [_requirements_text(layer, torch) for layer in layers if layer]
    return Recipe(conda_specs=(f"python={python}", *conda_packages), requirements_texts=tuple(texts))


def _allowed_torch(variant: Variant, step: Step) -> Range | None:
    """Give the torch versions that both the step's requirements and the variant allow. None if neither needs torch."""
    requirements = [*build_requirements(variant), *check_requirements(variant, step)]
    if variant.torch:
        requirements.append(_torch_pin(variant.torch))
    return torch_range(requirements)


def _needs_gpu_torch(variant: Variant, step: Step) -> bool:
    """Tell whether a step's torch must be built for the toolkit. If not, the much smaller CPU build is used."""
    if not variant.backend.is_gpu:
        return False
    if variant.torch or variant.needs_gpu(step):
        return True
    # If the build compiles against torch, the checks must use the same torch build.
    return torch_range(build_requirements(variant)) is not None


def _choose_gpu_torch(variant: Variant, allowed: Range) -> TorchBuild:
    """Choose the newest allowed torch that was built for the variant's toolkit, or for the nearest minor version."""
    version = variant.version
    assert version
    if variant.torch and version in facts.possible_torch_toolkits(variant.torch, variant.backend):
        return TorchBuild(variant.torch, version)
    builds = []
    for torch in facts.torch_releases():
        for toolkit in facts.torch_toolkits(torch, variant.backend) or ():
            if torch in allowed and facts.is_same_series(variant.backend, toolkit, version):
                builds.append(TorchBuild(torch, toolkit))

    def preference(build: TorchBuild) -> tuple[int, Version, Version]:
        """Rank a build: the nearest toolkit version wins, then the newest torch, then the newest toolkit."""
        distance = abs(build.toolkit.minor - version.minor)
        return -distance, build.torch, build.toolkit

    if builds:
        return max(builds, key=preference)
    if variant.torch:  # toolchains.toml doesn't list the torch that the variant asks for, so assume it exists
        return TorchBuild(variant.torch, version)
    shown_range = str(allowed).strip("*")  # "*" means any version, and is left out of the message
    raise UnavailableError(f"no torch{shown_range} is known for {variant.toolkit}; give the row a `torch`")


def _index_option(variant: Variant, build: TorchBuild) -> list[str]:
    """Give the `--index-url` line for PyTorch's package index, or no line if the default index has this build."""
    folder = variant.backend.torch_index(build.torch, build.toolkit)
    if not folder:
        return []
    return [f"--index-url {settings.torch_index()}/{folder}"]


def _torch_pin(torch: Version) -> str:
    """Write the requirement for one torch: `torch==2.7.1`, or `torch==2.7.*` for any patch."""
    has_patch = len(torch) >= 3
    if has_patch:
        return f"torch=={torch}"
    return f"torch=={torch}.*"


def _patch_limits(allowed: Range) -> list[str]:
    """Give the requirements that restrict torch's patch version.

    They must be in the layer that installs torch. In a later layer, pip would satisfy them from the default index,
    which would replace the chosen torch with a build for another toolkit.
    """
    clauses = str(allowed).split(",")
    return [f"torch{clause}" for clause in clauses if _PATCH_LIMIT.fullmatch(clause)]


def _python_version(variant: Variant, torch: Version | None) -> str:
    if variant.python:
        return variant.python
    if torch:  # an old torch may have no build for the default Python
        return facts.torch_python(torch) or DEFAULT_PYTHON
    return DEFAULT_PYTHON


def _requirements_text(requirements: Iterable[str], torch: Version | None) -> str:
    """Give the text of one layer's requirements file. Every layer pins torch, so that no later package replaces it."""
    lines = list(requirements)
    if torch:
        lines.append(_torch_pin(torch))
    return "\n".join(dict.fromkeys(lines)) + "\n"
