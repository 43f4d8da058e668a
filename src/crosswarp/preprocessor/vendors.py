"""What is special about CUDA and ROCm when configurations are laid out. Any other backend gets the plain case.

Their macros are in toolchain_macros.toml.
"""

from collections.abc import Iterable

from crosswarp.backends import CUDA, ROCM, Arch, Backend, facts, gpu_backends
from crosswarp.matrix.model import Hipify
from crosswarp.preprocessor.axes import Span, known_chips
from crosswarp.versions import ANY, Range

_FIRST_SM = 10
_LAST_SM = 999
_LAST_ARCH_NUMBER = 0xFFFF


def all_chips(backend: Backend, named: Iterable[Arch]) -> dict[Span, Range]:
    """Map each chip to the toolkits that compile for it, with spans that stand for the chips we don't know."""
    chips = known_chips(backend, named)
    if backend is not CUDA:
        name = f"another {backend.arch_prefix or backend.label} arch"
        other = Span(name, (0, 0, 0), (_LAST_ARCH_NUMBER, 0, 0), known=False)
        return {**chips, other: ANY}

    # NVIDIA numbers its chips in order, so an unknown one is older or newer than all that we know.
    numbers = [chip.first[0] for chip in chips]
    older = Span("an older arch", (_FIRST_SM, 0, 0), (min(numbers) - 1, 0, 0), known=False)
    newer = Span("a newer arch", (max(numbers) + 1, 0, 0), (_LAST_SM, 0, 0), known=False)
    newest_release = facts.releases(backend)[-1]
    return {older: Range.parse("<9"), **chips, newer: Range.parse(f">{newest_release}")}


def hipify_states(backend: Backend, hipify: Hipify) -> tuple[bool, ...]:
    """List the answers that "did hipify rewrite this file?" can have on a backend."""
    if backend is ROCM and hipify is not Hipify.NO:
        # Even where torch's hipify is used, it leaves some files as they are.
        return (False, True)
    return (False,)


def backends_compiling(path: str) -> list[Backend] | None:
    """List the backends whose GPU compiler may get a device source. For any other file, return None."""
    if path.endswith(".hip"):
        return [ROCM]
    if path.endswith(".cu"):
        # Other vendors' compilers take CUDA sources too.
        return gpu_backends()
    return None
