"""Every configuration, as one bit of a mask.

The space holds all versions and archs there are, and a matrix only picks masks out of it. So work hardly grows with the
matrix, and a comparison can be told apart from one that never meant anything.
"""

from collections.abc import Callable, Iterable
from functools import cached_property, reduce
from operator import or_
from typing import NamedTuple

from msgspec.structs import replace

from crosswarp.backends import CPU, CUDA, ROCM, Arch, Backend, facts
from crosswarp.backends.archs import ArchRange
from crosswarp.matrix.model import Hipify, Matrix, Support, Variant
from crosswarp.preprocessor import axes
from crosswarp.preprocessor.axes import Span
from crosswarp.versions import ANY, Range, Version

GPUS = (CUDA, ROCM)


class Axis(NamedTuple):
    label: str
    steps: dict[Span, int]
    """Oldest first, each with its configurations."""


def union(masks: Iterable[int]) -> int:
    return reduce(or_, masks, 0)


class Space:
    """A configuration is a toolkit version, a pass, whether hipify ran, a torch version, and the libraries' ranges.

    A pass is the plain host compiler's, the GPU compiler's host pass, or its device pass for one arch.
    Unless `torch()` says that they matter, all torch versions are one step, which makes masks 20 times shorter.
    """

    def __init__(self, matrix: Matrix, *, torch: Callable[[], bool] = lambda: True) -> None:
        self.matrix = matrix
        self._builds = [matrix.support, *matrix.downstream.values(), *map(self._as_support, matrix.variants)]
        self._torches = [Span("any", (0, 0, 0), (axes.LAST,) * 3, known=False)]
        if (ranges := {build.torch for build in self._builds}) != {ANY} and torch():
            self._torches = axes.version_spans(facts.torch_releases(), ranges)
        self._libraries: list[dict[str, Range]] = [{}]
        for build in self._builds:
            if build.macros not in self._libraries:
                self._libraries.append(build.macros)

        # One block of bits for the toolchains, repeated for each torch and each set of libraries. The CPU is bit 0.
        self._bits, self._plain, self._host, self._hipified = 1, 1, 0, 0
        laid_out = {backend: self._lay_out(backend) for backend in GPUS}
        self._block = -(-self._bits // 8)
        self.toolkits = {gpu: self._axis(gpu.label, laid_out[gpu][0]) for gpu in GPUS}
        self.archs = {gpu: self._axis("arch", laid_out[gpu][1]) for gpu in GPUS}
        self.backends = {CPU: self._repeat(1)} | {gpu: union(self.toolkits[gpu].steps.values()) for gpu in GPUS}
        self.everything = union(self.backends.values())
        self.cuda = self.backends[CUDA]
        self.plain, self.host, self.hipified = map(self._repeat, (self._plain, self._host, self._hipified))
        self.compiler = self.everything & ~self.plain
        """Every pass of nvcc and hipcc."""
        self.device = self.compiler & ~self.host
        block, size = 8 * self._block, 8 * self._block * len(self._torches)
        slabs = [((1 << size) - 1) << size * index for index in range(len(self._libraries))]
        self.libraries = list(zip(self._libraries, slabs, strict=True))
        """Ranges for `support.macros`, each with its configurations."""
        first = union(((1 << block) - 1) << size * index for index in range(len(slabs)))
        self.torch = Axis("torch", {span: first << block * index for index, span in enumerate(self._torches)})

        self._masks: dict[tuple[object, object], int] = {}
        self.supported = self.mask(matrix.support)
        self.downstream = {name: self.mask(build) for name, build in matrix.downstream.items()}
        self.required = union([self.supported, *self.downstream.values()])
        """What an edit must not change."""

    def _as_support(self, variant: Variant) -> Support:
        support = self.matrix.support
        toolkit = Range.parse(str(variant.version)) if variant.version else ANY
        # A library for other archs than the row's is compiled for them all the same.
        extra = [arch for archs in variant.libraries.values() for arch in archs if arch.backend is variant.backend]
        return replace(
            support,
            toolkits={variant.backend: toolkit},
            archs=tuple(map(ArchRange, (*variant.archs, *extra))) if variant.archs else support.archs,
            torch=Range.parse(str(variant.torch)) if variant.torch else support.torch,
        )

    def _lay_out(self, backend: Backend) -> tuple[dict[Span, int], dict[Span, int]]:
        ranges = {toolkit for build in self._builds if (toolkit := build.toolkit(backend))}
        named: set[Arch] = {item.first for build in self._builds for item in build.archs}
        chips = axes.arch_spans(backend, named)
        versions = dict.fromkeys(axes.version_spans(facts.releases(backend), ranges), 0)
        # Even where torch's hipify is used, it leaves some files as they are.
        modes = (False, True) if backend is ROCM and self.matrix.hipify is not Hipify.NO else (False,)
        toolkits, hosts = set(chips.values()), 0
        for span in versions:
            fitting = {toolkit for toolkit in toolkits if span.first in toolkit}
            passes = 0b11 | union(4 << index for index, toolkit in enumerate(chips.values()) if toolkit in fitting)
            for hipified in modes:
                versions[span] |= passes << self._bits
                self._hipified |= passes * hipified << self._bits
                self._plain |= 1 << self._bits
                hosts |= 2 << self._bits
                self._bits += 2 + len(chips)
        self._host |= hosts
        used = union(versions.values())
        return versions, {chip: hosts << 1 + index & used for index, chip in enumerate(chips)}

    def _repeat(self, mask: int) -> int:
        copies = len(self._torches) * len(self._libraries)
        return int.from_bytes(mask.to_bytes(self._block, "little") * copies, "little")

    def _axis(self, label: str, steps: dict[Span, int]) -> Axis:
        return Axis(label, {span: self._repeat(mask) for span, mask in steps.items()})

    def mask(self, build: Support) -> int:
        """The configurations of the matrix's `support`, or of one of its downstream builds."""
        found = self.backends[CPU] if build.toolkit(CPU) else 0
        for gpu in GPUS:
            if toolkit := build.toolkit(gpu):
                if (gpu, build.archs) not in self._masks:
                    chips = (m for span, m in self.archs[gpu].steps.items() if axes.supports_arch(build, gpu, span))
                    self._masks[gpu, build.archs] = union(chips) | ~self.device
                found |= self._within(self.toolkits[gpu], toolkit) & self._masks[gpu, build.archs]
        if len(self._torches) > 1:
            found &= self._within(self.torch, build.torch)
        return found & self.libraries[self._libraries.index(build.macros)][1]

    def _within(self, axis: Axis, versions: Range) -> int:
        if (axis.label, versions) not in self._masks:
            self._masks[axis.label, versions] = union(m for span, m in axis.steps.items() if span.first in versions)
        return self._masks[axis.label, versions]

    @cached_property
    def variants(self) -> dict[str, int]:
        builds = self._builds[1 + len(self.downstream) :]
        return {variant.name: self.mask(build) for variant, build in zip(self.matrix.variants, builds, strict=True)}

    @cached_property
    def built(self) -> int:
        return union(self.variants.values())

    @cached_property
    def supported_toolkits(self) -> dict[str, int]:
        """What is supported, named as variants would be: `cpu`, `cuda12.4`, and `cuda13.3+` for all past our tables."""
        found = {"cpu": self.backends[CPU] & self.supported}
        for gpu in GPUS:
            later = ""
            for span, mask in self.toolkits[gpu].steps.items():
                if mask & self.supported:
                    later = "" if span.known else later or f"{gpu}{span.name}+"
                    name = later or f"{gpu}{Version(span.first[:2])}"
                    found[name] = found.get(name, 0) | mask & self.supported
        return {name: mask for name, mask in found.items() if mask}

    def for_file(self, path: str) -> int:
        """The passes that may see a file. A `.cpp` may be given to any compiler, and a `.cuh` may be included by it."""
        if path.endswith(".hip"):
            return self.compiler & self.backends[ROCM]
        return self.compiler if path.endswith(".cu") else self.everything
