"""For each toolkit release and GPU arch: is it supported, was it built, did it run on that GPU?"""

from collections.abc import Iterator
from enum import StrEnum

import msgspec

from crosswarp.backends import CUDA, ROCM, Arch, facts
from crosswarp.matrix.model import AUDIT, BUILD, Matrix, Variant
from crosswarp.reports.overview import Overview
from crosswarp.results import Result, Status
from crosswarp.versions import Version


class Level(StrEnum):
    """Where variants share a cell, the later level shows."""

    NONE = "none"
    SUPPORTED = "supported"
    BUILT = "built"
    TESTED = "tested"
    BROKEN = "broken"


class Map(msgspec.Struct, frozen=True):
    title: str
    archs: list[str]
    rows: dict[str, list[Level]]


def coverage(matrix: Matrix, overview: Overview) -> Iterator[Map]:
    for backend in (CUDA, ROCM):
        supported = matrix.support.toolkit(backend)
        reached: dict[tuple[Version, str], Level] = {}
        for variant in matrix.variants:
            if variant.backend is backend and variant.version:
                for chip, level in _reached(variant, overview.rows.get(variant.name, {})):
                    earlier = reached.get((variant.version, chip), level)
                    reached[variant.version, chip] = max(level, earlier, key=list(Level).index)
        built = {version for version, _ in reached}
        if not supported or not (supported.low or built):
            continue
        known = (version for version in facts.releases(backend) if supported.low or version >= min(built))
        versions = sorted(built | {version for version in known if version in supported})
        promised = {
            (version, _chip(arch)): Level.SUPPORTED
            for version in versions
            for arch in facts.archs(backend, version)
            if matrix.support.has_arch(arch) and not arch.name.endswith("-generic")
        }
        cells = promised | reached
        chips = sorted({chip for _, chip in cells}, key=lambda chip: (Arch(chip).number, chip))
        rows = {str(version): [cells.get((version, chip), Level.NONE) for chip in chips] for version in versions}
        yield Map(f"{backend.label} {supported}" if supported.low or supported.high else backend.label, chips, rows)


def _chip(arch: Arch) -> str:
    return arch.processor.removesuffix(arch.suffix)


def _reached(variant: Variant, row: dict[str, Result]) -> Iterator[tuple[str, Level]]:
    statuses = {row[step].status if step in row else None for step in (BUILD, AUDIT)}
    level = Level.BUILT if statuses == {Status.PASSED} else Level.SUPPORTED
    yield from ((_chip(arch), Level.BROKEN if Status.FAILED in statuses else level) for arch in variant.archs)
    for result in row.values():
        if result.device and result.status in (Status.PASSED, Status.FAILED):
            yield _chip(Arch(result.device.arch)), Level.TESTED if result.status is Status.PASSED else Level.BROKEN
