"""Finds what is wrong with a variant before anything is downloaded, such as an arch that its toolkit can't compile."""

from bisect import bisect
from collections.abc import Iterable, Iterator

import msgspec

from crosswarp.backends import Arch, facts
from crosswarp.matrix.model import IMAGE_PYTHON, Support, Variant
from crosswarp.versions import Version


class RowMistake(msgspec.Struct, frozen=True):
    """One error in a row, which is an item of matrix.yaml's `variants` list."""

    key: str
    """The row's key that is at fault. The error is reported at that key's line."""
    message: str


def row_mistakes(variant: Variant, support: Support) -> list[RowMistake]:
    """List a variant's mistakes. The first is the one to report, since the others may follow from it."""
    mistakes = list(_archs_of_other_backends(variant))
    # A release that is newer than toolchains.toml isn't checked, so that users needn't wait for a crosswarp update.
    if variant.version and not facts.is_newer_than_tables(variant.backend, variant.version):
        mistakes += _unknown_release(variant, variant.version)
        mistakes += _archs_unsupported_by_toolkit(variant, variant.version)
        mistakes += _gcc_too_new(variant, variant.version)
        mistakes += _torch_without_build(variant, variant.version)
    mistakes += _conflicts_with_image(variant)
    mistakes += outside_support(variant, support)
    return mistakes


def outside_support(variant: Variant, support: Support) -> list[RowMistake]:
    """List the ways in which a variant is not among the supported builds."""
    mistakes = []
    backend = variant.backend
    versions = support.toolkit(backend)
    if versions is None:
        message = f"`support` leaves {backend.label} out; add `{backend}` to it, or remove this row"
        mistakes.append(RowMistake(backend.name, message))
    elif variant.version and variant.version not in versions:
        message = f"{variant.toolkit} is outside `support` ({versions}); widen that, or remove this version"
        mistakes.append(RowMistake(backend.name, message))
    for arch in variant.archs:
        if not support.has_arch(arch):
            message = f"{arch} is outside `support` ({_comma_list(support.archs)}); add it there, or remove it here"
            mistakes.append(RowMistake("archs", message))
    if variant.torch and variant.torch not in support.torch:
        message = f"torch {variant.torch} is outside `support` ({support.torch}); widen that, or remove it here"
        mistakes.append(RowMistake("torch", message))
    return mistakes


def _archs_of_other_backends(variant: Variant) -> Iterator[RowMistake]:
    for arch in variant.archs:
        if arch.backend is not variant.backend:
            message = f"{arch} is not a {variant.backend.label} arch; move it to a `{arch.backend}` row"
            yield RowMistake("archs", message)


def _conflicts_with_image(variant: Variant) -> Iterator[RowMistake]:
    if variant.python == IMAGE_PYTHON and not variant.image:
        message = f"`python: {IMAGE_PYTHON}` means the Python of the row's image; add `image`, or give a version"
        yield RowMistake("python", message)
    if variant.gcc and variant.image:
        yield RowMistake("gcc", "a row's `image` brings its own compiler; remove `gcc`")


def _unknown_release(variant: Variant, version: Version) -> Iterator[RowMistake]:
    releases = facts.releases(variant.backend)
    if version in releases:
        return
    position = bisect(releases, version)
    neighbours = releases[max(0, position - 1) : position + 1]
    message = f"there is no {variant.toolkit}; the nearest releases are {_comma_list(neighbours)}"
    yield RowMistake(variant.backend.name, message)


def _archs_unsupported_by_toolkit(variant: Variant, version: Version) -> Iterator[RowMistake]:
    backend = variant.backend
    for arch in variant.archs:
        # `processor` is the arch's name without +PTX or features such as `:xnack+`, as toolchains.toml lists it.
        releases = facts.arch_releases(backend).get(Arch(arch.processor))
        if releases is None:
            advice = f"choose from {_comma_list(facts.archs(backend, version))}"
        elif version not in releases:
            advice = f"it needs {backend.label} {releases}"
        else:
            continue
        yield RowMistake("archs", f"{variant.toolkit} can't compile for {arch.name}; {advice}")


def _gcc_too_new(variant: Variant, version: Version) -> Iterator[RowMistake]:
    if not variant.gcc:
        return
    newest = variant.backend.newest_gcc(version)
    if newest and variant.gcc > newest:
        yield RowMistake("gcc", f"{variant.toolkit} refuses gcc {variant.gcc}; use gcc {newest} or older")


def _torch_without_build(variant: Variant, version: Version) -> Iterator[RowMistake]:
    # An image's own Python may come with a torch that was never published.
    if not variant.torch or variant.python == IMAGE_PYTHON:
        return
    backend = variant.backend
    toolkits = facts.torch_toolkits(variant.torch, backend)
    if not toolkits or version in facts.possible_torch_toolkits(variant.torch, backend):
        return
    if any(toolkit.release == version for toolkit in toolkits):
        return
    # Such a row is accepted while its toolkit is newer than the tables, and must not break once they list it.
    related = [toolkit for toolkit in toolkits if facts.is_same_series(backend, toolkit, version)]
    if backend.torch_suits_later_minors and related and max(related) < version:
        return
    message = f"torch {variant.torch} has no build for {variant.toolkit}; it has {_comma_list(toolkits)}"
    yield RowMistake("torch", message)


def _comma_list(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
