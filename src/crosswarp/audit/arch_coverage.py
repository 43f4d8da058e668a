"""Judges how well one library serves one arch.

The library's best source file decides whether the arch was compiled at all. The files that serve it less well are
then sorted in two: those written for particular chips, which are a note, and those that the build's archs never
reached, which are wrong. For a row with sm_80 and sm_90:

    gemm.cu    sm_80, sm_90   compiled for both
    hopper.cu  sm_90a         written for one chip
    old.cu     sm_75          ignored the row's archs
"""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from crosswarp.audit.model import Expectation, Library
from crosswarp.audit.units import Unit, describe, has_code_for, images_of
from crosswarp.audit.verdicts import NOTE, WRONG, finding
from crosswarp.backends import Arch
from crosswarp.backends.device_code import Fit, Format, Image
from crosswarp.findings import Finding

# Code in these formats also runs on some later chips. So a file has only older code by mistake, not by design.
_FORMATS_FOR_LATER_CHIPS = (Format.SASS, Format.PTX, Format.LTO)


class _UnitFit(msgspec.Struct, frozen=True):
    """A source file's code, with how well it serves the arch."""

    unit: Unit
    fit: Fit


def check_arch(library: Library, arch: Arch, expect: Expectation) -> Iterator[Finding]:
    """Judge a library that has device code against one of the archs that it is meant for."""
    held = describe(library.images)
    advice = f"{_read_the_archs(arch)}; if the library is meant for fewer archs, list them under `libraries:`"
    fits = _unit_fits(library, arch)
    best = max((each.fit for each in fits), default=Fit.NONE)

    if best is Fit.NONE:
        message = f"nothing in it runs on {arch.name}; it holds {held}"
        yield finding(library.path, WRONG, "missing-arch", message, advice)
        return
    if best is Fit.JIT:
        message = f"nothing in it was compiled for {arch.name}, which only the driver's JIT can serve; it holds {held}"
        yield finding(library.path, WRONG, "jit-only", message, advice)
        return
    if best is Fit.COMPATIBLE:
        kind = WRONG if expect.compiled_for_archs else NOTE
        message = f"it runs on {arch.name}, but that arch's own branches were never compiled; it holds {held}"
        yield finding(library.path, kind, "compatible-only", message, advice)

    lesser = [each for each in fits if each.fit < best]
    if lesser:
        yield _partial_arch(library, arch, lesser, len(fits), expect)
    if arch.ptx:
        yield from _check_ptx(library, arch, expect)


def has_ptx(images: Iterable[Image], arch: Arch) -> bool:
    """Tell whether there is PTX for the arch itself. Older PTX lacks its branches, and `a` or `f` PTX its reach."""
    return any(image.format is Format.PTX and image.arch == arch.name for image in images)


def _read_the_archs(arch: Arch) -> str:
    """Advise how a build can learn the row's archs."""
    variables = ", ".join(arch.backend.arch_variables)
    if variables:
        return f"have the build read {variables} or CROSSWARP_ARCHS"
    return "have the build read CROSSWARP_ARCHS"


def _advice_for_some_files(arch: Arch) -> str:
    return f"{_read_the_archs(arch)}; if that is meant, list the library with its archs under `libraries:`"


def _unit_fits(library: Library, arch: Arch) -> list[_UnitFit]:
    """Tell how well each of the library's source files for the backend serves the arch."""
    backend = arch.backend
    # The driver can link relocatable code again, if every part has something for the chip. That counts as JIT.
    part_fits = [backend.best_fit(unit.images, arch) for unit in library.code if unit.relocatable]
    can_relink = bool(part_fits) and Fit.NONE not in part_fits

    fits = []
    for unit in library.loaded:
        if has_code_for(unit.images, backend):
            fit = backend.best_fit(unit.images, arch)
            if fit is Fit.NONE and can_relink:
                fit = Fit.JIT
            fits.append(_UnitFit(unit, fit))
    return fits


def _partial_arch(library: Library, arch: Arch, lesser: Sequence[_UnitFit], total: int, expect: Expectation) -> Finding:
    """Report the files that serve an arch less well than the library's others."""
    units = [each.unit for each in lesser]
    held = describe(images_of(units))
    message = f"{len(lesser)} of its {total} compiled files were not compiled for {arch.name}; they hold {held}"

    is_listed = expect.listed_archs(library.name) is not None
    if not is_listed and any(_ignored_the_archs(unit, arch, expect) for unit in units):
        return finding(library.path, WRONG, "partial-arch", message, _advice_for_some_files(arch))
    if any(each.fit is Fit.NONE for each in lesser):
        return finding(library.path, NOTE, "partial-arch", message, "launch only those that can run on that chip")
    return finding(library.path, NOTE, "partial-arch", message)


def _ignored_the_archs(unit: Unit, arch: Arch, expect: Expectation) -> bool:
    """Tell a file that the build's archs never reached from one that is written for particular chips."""
    # The files beside an sm_90a one are often compiled for plain sm_90.
    chip = Arch(arch.name.removesuffix(arch.suffix))
    fit = arch.backend.best_fit(unit.images, chip)
    if fit is Fit.NATIVE:
        return False
    if fit is Fit.JIT:
        return True
    if fit is Fit.COMPATIBLE:
        return expect.compiled_for_archs and not _runs_there_by_design(unit, chip, expect)

    # Nothing in it runs on the chip.
    ordered = [Arch(image.arch) for image in unit.images if image.format in _FORMATS_FOR_LATER_CHIPS]
    if ordered:
        return any(not target.suffix and target.number < arch.number for target in ordered)
    return all(other.backend.best_fit(unit.images, other) is Fit.NONE for other in expect.archs)


def _runs_there_by_design(unit: Unit, chip: Arch, expect: Expectation) -> bool:
    """Tell whether the code that serves a chip was chosen: it is for a family, or for another of the row's archs."""
    row_archs = {arch.name for arch in expect.archs}
    for image in unit.images:
        if image.compiled_as or chip.backend.best_fit([image], chip) is not Fit.COMPATIBLE:
            continue
        if image.arch in row_archs or Arch(image.arch).suffix:
            return True
    return False


def _check_ptx(library: Library, arch: Arch, expect: Expectation) -> Iterator[Finding]:
    """Check that the library has the PTX that an arch with `+PTX` asks for."""
    if not has_ptx(library.images, arch):
        message = f"{arch} asks for {arch.name} PTX, which later chips compile; it holds {describe(library.images)}"
        yield finding(library.path, WRONG, "missing-ptx", message, _read_the_archs(arch))
    elif expect.listed_archs(library.name) is None and _some_file_lacks_ptx(library, arch):
        message = f"{arch} asks for PTX, and some of its compiled files have {arch.name} machine code and no PTX"
        yield finding(library.path, WRONG, "missing-ptx", message, _advice_for_some_files(arch))


def _some_file_lacks_ptx(library: Library, arch: Arch) -> bool:
    """Tell whether a file that was compiled for the arch will have nothing to run on later chips."""
    # After a device link, the PTX stays with the relocatable parts.
    units = [unit for unit in library.code if unit.relocatable]
    if not units:
        units = library.code
    for unit in units:
        is_for_arch = any(image.arch == arch.name for image in unit.images)
        if is_for_arch and not any(image.format is Format.PTX for image in unit.images):
            return True
    return False
