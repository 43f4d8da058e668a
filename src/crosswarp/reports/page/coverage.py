"""Works out, for each toolkit release and GPU chip, whether it is supported, was built, or ran on that GPU."""

from enum import StrEnum

import msgspec

from crosswarp.backends import Arch, Backend, facts, gpu_backends
from crosswarp.matrix.model import AUDIT, BUILD, Matrix, Variant
from crosswarp.reports.overview import Overview
from crosswarp.results import Result, Status
from crosswarp.versions import Range, Version


class CoverageLevel(StrEnum):
    """What is known of one release on one chip. If variants share a cell, the level listed later wins."""

    NONE = "none"
    SUPPORTED = "supported"
    BUILT = "built"
    TESTED = "tested"
    BROKEN = "broken"


class CoverageMap(msgspec.Struct, frozen=True):
    """One backend's grid, with a row for each release and a column for each chip."""

    title: str
    archs: list[str]
    rows: dict[str, list[CoverageLevel]]


# The levels by release, and by the name of the chip.
_Cells = dict[tuple[Version, str], CoverageLevel]


def coverage(matrix: Matrix, overview: Overview) -> list[CoverageMap]:
    """Make a map for each GPU backend that the project supports."""
    maps = []
    for backend in gpu_backends():
        supported = matrix.support.toolkit(backend)
        if not supported:
            continue
        variant_cells = _cells_from_results(backend, matrix, overview)
        # Skip a backend with no minimum version and no variant, because the project probably doesn't use it.
        if supported.low or variant_cells:
            maps.append(_draw_map(backend, supported, variant_cells, matrix))
    return maps


def _draw_map(backend: Backend, supported: Range, variant_cells: _Cells, matrix: Matrix) -> CoverageMap:
    versions = _versions_to_show(backend, supported, {version for version, _ in variant_cells})
    cells = _supported_cells(backend, versions, matrix) | variant_cells
    chips = sorted({chip for _, chip in cells}, key=lambda chip: (Arch(chip).number, chip))

    rows = {}
    for version in versions:
        rows[str(version)] = [cells.get((version, chip), CoverageLevel.NONE) for chip in chips]
    title = backend.label
    if supported.low or supported.high:
        title += f" {supported}"
    return CoverageMap(title, chips, rows)


def _versions_to_show(backend: Backend, supported: Range, variant_versions: set[Version]) -> list[Version]:
    """List the variants' releases and the supported ones. With no minimum version, start at the oldest variant's."""
    versions = set(variant_versions)
    for version in facts.releases(backend):
        if version in supported and (supported.low or version >= min(variant_versions)):
            versions.add(version)
    return sorted(versions)


def _supported_cells(backend: Backend, versions: list[Version], matrix: Matrix) -> _Cells:
    cells = {}
    for version in versions:
        for arch in facts.archs(backend, version):
            is_family = arch.name.endswith("-generic")  # covers several chips, each of which has its own column
            if matrix.support.has_arch(arch) and not is_family:
                cells[version, arch.chip] = CoverageLevel.SUPPORTED
    return cells


def _cells_from_results(backend: Backend, matrix: Matrix, overview: Overview) -> _Cells:
    """Find what the results show for the releases and chips that the backend's variants build or ran on."""
    cells: _Cells = {}
    order = list(CoverageLevel)
    for variant in matrix.variants:
        if variant.backend is not backend or not variant.version:
            continue
        for chip, level in _chip_levels(variant, overview.rows.get(variant.name, {})):
            earlier = cells.get((variant.version, chip), CoverageLevel.NONE)
            cells[variant.version, chip] = max(level, earlier, key=order.index)
    return cells


def _chip_levels(variant: Variant, result_by_step: dict[str, Result]) -> list[tuple[str, CoverageLevel]]:
    """Pair each chip that the variant is built for, or ran on, with its coverage level. A chip may repeat."""
    build_level = _build_level(result_by_step)
    build = result_by_step.get(BUILD)
    if build and build.archs is not None:  # its record shows what it compiled, whatever the row asked for
        compiled = [arch for arch in map(variant.backend.parse_arch, build.archs) if arch]
        levels = [(arch.chip, CoverageLevel.SUPPORTED) for arch in variant.archs]
        levels += [(arch.chip, build_level) for arch in compiled]
    else:
        levels = [(arch.chip, build_level) for arch in variant.archs]
    for result in result_by_step.values():
        if not result.device:
            continue
        if result.status is Status.PASSED:
            levels.append((Arch(result.device.arch).chip, CoverageLevel.TESTED))
        elif result.status is Status.FAILED:
            levels.append((Arch(result.device.arch).chip, CoverageLevel.BROKEN))
    return levels


def _build_level(result_by_step: dict[str, Result]) -> CoverageLevel:
    statuses = [result_by_step[step].status for step in (BUILD, AUDIT) if step in result_by_step]
    if Status.FAILED in statuses:
        return CoverageLevel.BROKEN
    if statuses == [Status.PASSED, Status.PASSED]:
        return CoverageLevel.BUILT
    return CoverageLevel.SUPPORTED
