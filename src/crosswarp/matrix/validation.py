"""What can be wrong with a variant, known before anything is downloaded. Each problem comes with its row's key."""

from bisect import bisect
from collections.abc import Iterable, Iterator

from crosswarp.backends import Arch, facts
from crosswarp.matrix.model import IMAGE_PYTHON, Support, Variant
from crosswarp.versions import Version

Problem = tuple[str, str]


def problems(variant: Variant, support: Support) -> Iterator[Problem]:
    for arch in variant.archs:
        if arch.backend is not variant.backend:
            yield "archs", f"{arch} is not a {variant.backend.label} arch; move it to a `{arch.backend}` row"
    if variant.version and not facts.is_newer_than_tables(variant.backend, variant.version):
        yield from _against_tables(variant, variant.version)
    if variant.python == IMAGE_PYTHON and not variant.image:
        yield "python", f"`python: {IMAGE_PYTHON}` means the Python of the row's image; add `image`, or give a version"
    if variant.gcc and variant.image:
        yield "gcc", "a row's `image` brings its own compiler; remove `gcc`"
    yield from outside(variant, support)


def outside(variant: Variant, support: Support) -> Iterator[Problem]:
    backend = variant.backend
    if (versions := support.toolkit(backend)) is None:
        yield backend.name, f"`support` leaves {backend.label} out; add `{backend}` to it, or remove this row"
    elif variant.version and variant.version not in versions:
        yield backend.name, f"{variant.toolkit} is outside `support` ({versions}); widen that, or remove this version"
    for arch in variant.archs:
        if not support.has_arch(arch):
            yield "archs", f"{arch} is outside `support` ({_listed(support.archs)}); add it there, or remove it here"
    if variant.torch and variant.torch not in support.torch:
        yield "torch", f"torch {variant.torch} is outside `support` ({support.torch}); widen that, or remove it here"


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def _against_tables(variant: Variant, version: Version) -> Iterator[Problem]:
    backend = variant.backend
    releases = facts.releases(backend)
    if version not in releases:
        nearest = releases[max(0, (after := bisect(releases, version)) - 1) : after + 1]
        yield backend.name, f"there is no {variant.toolkit}; the nearest releases are {_listed(nearest)}"
    for arch in variant.archs:
        takers = facts.arch_releases(backend).get(Arch(arch.processor))
        if takers is None or version not in takers:
            known = (
                f"it needs {backend.label} {takers}"
                if takers
                else f"choose from {_listed(facts.archs(backend, version))}"
            )
            yield "archs", f"{variant.toolkit} can't compile for {arch.name}; {known}"
    newest = backend.newest_gcc(version)
    if variant.gcc and newest and variant.gcc > newest:
        yield "gcc", f"{variant.toolkit} refuses gcc {variant.gcc}; use gcc {newest} or older"
    toolkits = facts.torch_toolkits(variant.torch, backend) if variant.torch else None
    if toolkits and variant.python != IMAGE_PYTHON and version not in [toolkit.release for toolkit in toolkits]:
        yield "torch", f"torch {variant.torch} has no build for {variant.toolkit}; it has {_listed(toolkits)}"
