"""The steps along which configurations differ: versions and archs, whether supported or not."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from crosswarp.backends import ROCM, Arch, Backend, facts
from crosswarp.matrix.model import Support
from crosswarp.versions import ANY, Range, Version

Point = tuple[int, ...]
"""Major, minor and patch."""
MAJORS_AHEAD = 10
LAST = 99
"""The largest minor and patch."""


class Span(NamedTuple):
    """Versions that we don't tell apart, such as 6.2.0 to 6.2.99, or all those after our tables. Or one arch."""

    name: str
    first: Point
    last: Point
    known: bool = True
    """False where it stands for versions or archs that our tables don't list."""


def version_spans(releases: Iterable[Version], ranges: Iterable[Range]) -> list[Span]:
    """Every version, cut so that each span lies wholly inside or outside each range."""
    known = {(*release[:2], 0) for release in releases}
    ranges = list(ranges)
    bounds = [point for item in ranges for point in (item.low, item.high, *sum(item.holes, ())) if point]
    cuts: set[Point] = {(major, min(minor, LAST), min(patch, LAST)) for major, minor, patch, _ in bounds}
    oldest, newest = min(known), max(known)
    cuts |= known | {(major, minor + 1, 0) for major, minor, _ in known}
    cuts |= {(0, 0, 0), (newest[0] + 1, 0, 0), (newest[0] + 2, 0, 0), (max(cuts)[0] + MAJORS_AHEAD + 1, 0, 0)}
    spans = []
    for first, (major, minor, patch) in pairwise(sorted(cuts)):
        last = (major, minor, patch - 1) if patch else (major, minor - 1, LAST) if minor else (major - 1, LAST, LAST)
        name = str(Version(first if first[2] else first[:2]))
        spans.append(Span(name, first, last, (*first[:2], 0) in known))
    real = [span for span in spans if span.known or not oldest < span.first < newest]
    # There was no CUDA 12.7, but a build that names only such a version is taken at its word.
    empty = [item for item in ranges if not any(span.first in item for span in real)]
    return [span for span in spans if span in real or any(span.first in item for item in empty)]


def arch_spans(backend: Backend, named: Iterable[Arch]) -> dict[Span, Range]:
    """Each chip, with the toolkits that compile for it. CUDA's first and each last span are the chips we don't know."""
    toolkits = dict.fromkeys(named, ANY) | facts.arch_releases(backend)
    chips: dict[Span, Range] = {}
    for arch in sorted(toolkits, key=lambda arch: (arch.number, arch not in facts.arch_releases(backend), arch.name)):
        if arch.backend is backend and not is_generic(arch):
            point = (arch.number, 0, 0)
            chips.setdefault(Span(arch.processor.removesuffix(arch.suffix), point, point), toolkits[arch])
    numbers = [span.first[0] for span in chips]
    if backend is ROCM:
        return chips | {Span("another gfx arch", (0, 0, 0), (0xFFFF, 0, 0), known=False): ANY}
    older = Span("an older arch", (10, 0, 0), (min(numbers) - 1, 0, 0), known=False)
    newer = Span("a newer arch", (max(numbers) + 1, 0, 0), (999, 0, 0), known=False)
    return {older: Range.parse("<9"), **chips, newer: Range.parse(f">{facts.releases(backend)[-1]}")}


def is_generic(arch: Arch) -> bool:
    return arch.name.endswith("-generic")


def supports_arch(support: Support, backend: Backend, span: Span) -> bool:
    if span.known:
        return support.has_arch(Arch(span.name))
    ranges = [item for item in support.archs if item.first.backend is backend]
    return not ranges or any(is_generic(r.first) or (r.and_later and r.first.number <= span.last[0]) for r in ranges)
