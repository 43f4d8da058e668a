"""Chooses the variants: the fewest that compile every live branch, on two toolkits at least."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from crosswarp.backends import CPU, Arch, facts, gpu_backends
from crosswarp.backends.archs import ArchRange
from crosswarp.errors import BadInput
from crosswarp.guards.untested import when_taken
from crosswarp.init.cover import fewest
from crosswarp.matrix.model import Matrix, Support, Variant
from crosswarp.preprocessor.bdd import may, must
from crosswarp.preprocessor.configurations import union
from crosswarp.preprocessor.project import Project, bounded
from crosswarp.runtimes.choice import has_recipe, needs_container
from crosswarp.sources import files
from crosswarp.versions import Range


class Rows(NamedTuple):
    support: Support
    """Less the oldest versions and archs, where an `#error` rules them out."""
    ready: list[Variant]
    need_image: list[Variant]
    """For the branches that only a toolkit with no image recipe compiles."""


def choose_rows(matrix: Matrix, fixed_archs: set[Arch], *, torch: bool) -> Rows:
    candidates = sorted(_candidates(matrix.support, torch), key=_rank)
    chooser = _Chooser(Project(replace(matrix, variants=tuple(candidates))), fixed_archs)
    space, usable = chooser.space, chooser.usable
    needs = [*chooser.needs, *(space.backends[gpu] for gpu in gpu_backends())]
    buildable = [variant for variant in usable if has_recipe(variant)]
    ready = chooser.cover(buildable, needs)
    if len(built := [variant for variant in ready if variant.version]) == 1:
        [only] = built
        others = [other for other in buildable if other.version and other.version != only.version]
        others.sort(key=lambda other: (needs_container(other) is not None, _major(other) == _major(only)))
        ready += others[:1]
    ready = chooser.with_archs(ready, needs)
    reached = union(map(chooser.mask, ready))
    left = [need for need in needs if not need & reached]
    later = chooser.with_archs(chooser.cover([variant for variant in usable if not has_recipe(variant)], left), left)
    return Rows(chooser.support(), ready, later)


def _major(variant: Variant) -> int | None:
    return variant.version.major if variant.version else None


def _candidates(support: Support, torch: bool) -> Iterator[Variant]:
    if support.toolkit(CPU):
        yield Variant(name="cpu", backend=CPU)
    for backend in gpu_backends():
        versions = support.toolkit(backend)
        for version in filter(versions.__contains__, facts.releases(backend)) if versions else ():
            variant = Variant(name=f"{backend}{version}", backend=backend, version=version)
            if not torch:
                yield variant
            for release in filter(support.torch.__contains__, facts.torch_releases()) if torch else ():
                if version in (toolkit.release for toolkit in facts.torch_toolkits(release, backend) or ()):
                    yield replace(variant, name=f"{variant.name}-{release}", torch=release)


def _rank(variant: Variant) -> tuple[object, ...]:
    """First what needs least of the machine: no engine, and no second package index. Then the most usual."""
    if not variant.version:
        return (True,)
    releases = facts.releases(variant.backend)
    distance = abs(releases.index(variant.version) - releases.index(facts.usual_release(variant.backend)))
    other_index = bool(
        variant.torch and variant.version and variant.backend.torch_index(variant.torch, variant.version)
    )
    return (False, bool(needs_container(variant)), other_index, distance, [-part for part in variant.torch or ()])


class _Chooser:
    def __init__(self, project: Project, fixed_archs: set[Arch]) -> None:
        self.space, self.fixed = project.space, fixed_archs
        self.needs: set[int] = set()
        self.refused = 0
        for path in project.selected:
            if path.endswith(files.C_FAMILY) and project.may_have_guards(path):
                with suppress(BadInput), bounded():  # `guards` reports those
                    self._read(project, path)
        for gpu in gpu_backends():  # an `#error` that stops a whole backend must be in a file that it doesn't compile
            if not self.space.backends[gpu] & self.space.supported & self.space.device & ~self.refused:
                self.refused &= ~self.space.backends[gpu]
        self.usable = [item for item in project.matrix.variants if not item.version or self._archs(item)]

    def _read(self, project: Project, path: str) -> None:
        scope = project.scope(path)
        for branch in (branch for chain in scope.source.chains for branch in chain.branches):
            if found := when_taken(scope, branch):
                taken, usual = found
                inside = scope.source.directives_in(branch.directive.end, branch.closer.start)
                if any(item.keyword == "error" and scope.source.branch_at(item.start) is branch for item in inside):
                    self.refused |= must(taken | ~usual) & may(taken & usual)
                else:
                    self.needs.add(may(taken & usual) & self.space.supported)

    def _chip(self, arch: Arch) -> int:
        return union(m for span, m in self.space.archs[arch.backend].steps.items() if span.first[0] == arch.number)

    def _archs(self, variant: Variant) -> list[Arch]:
        """Those that it can be built for, the usual one first."""
        assert variant.version
        fixed = {arch for arch in self.fixed if arch.backend is variant.backend}
        own = self.space.variants[variant.name] & ~self.refused
        archs = facts.archs(variant.backend, variant.version)
        found = [arch for arch in archs if (arch in fixed if fixed else not arch.suffix) and own & self._chip(arch)]
        usual = facts.default_arch(variant.backend)
        return sorted((arch for arch in found if not arch.name.endswith("generic")), key=lambda arch: arch != usual)

    def mask(self, variant: Variant) -> int:
        archs = variant.archs or (self._archs(variant) if variant.version else ())
        return self.space.variants[variant.name] & (~self.space.device | union(map(self._chip, archs)))

    def cover(self, variants: list[Variant], needs: list[int]) -> list[Variant]:
        return [variants[index] for index in fewest(dict(enumerate(map(self.mask, variants))), needs)]

    def with_archs(self, variants: list[Variant], needs: list[int]) -> list[Variant]:
        gpus = [variant for variant in variants if variant.version]
        hosts = union(self.space.variants[variant.name] for variant in variants) & ~self.space.device
        pairs = {(v.name, arch): self.mask(replace(v, archs=(arch,))) for v in gpus for arch in self._archs(v)}
        chosen = fewest(pairs, [need for need in needs if not need & hosts])
        rows = [variant for variant in variants if not variant.version]
        for variant in gpus:
            archs = [arch for name, arch in chosen if name == variant.name] or self._archs(variant)[:1]
            rows.append(replace(variant, archs=tuple(sorted(archs, key=lambda arch: arch.number))))
        return sorted(rows, key=lambda row: (row.backend.name, row.version or (), row.torch or ()))

    def support(self) -> Support:
        support = self.space.matrix.support
        allowed = self.space.supported & self.space.device & ~self.refused
        for gpu in gpu_backends():
            steps = [(s, m) for s, m in self.space.toolkits[gpu].steps.items() if s.known and m & self.space.supported]
            first = next((span for span, mask in steps if mask & allowed), None)
            if first and first is not steps[0][0]:
                rest = [part for part in str(support.toolkit(gpu)).split(",") if part.strip().startswith(("<", "!"))]
                support = support.with_toolkit(gpu, Range.parse(",".join([f">={first.name}", *rest])))
        archs = []
        for item in support.archs:
            chips = [arch for arch in facts.arch_releases(item.first.backend) if arch in item]
            live = [arch for arch in chips if self._chip(arch) & allowed]
            archs.append(ArchRange(live[0], and_later=True) if item.and_later and live else item)
        return replace(support, archs=tuple(archs))
