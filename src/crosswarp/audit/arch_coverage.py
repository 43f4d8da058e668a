"""Checks how well one library's device code fits one GPU arch.

Each source file (a `Unit`) gets a `Fit`. From worst to best: NONE (can't run), JIT (the driver must compile it),
COMPATIBLE (runs, but was compiled for another arch) and NATIVE. The best fit decides whether the arch was compiled at
all. A file with a worse fit gets a note if it was written for particular chips, and fails the audit if its compile
command ignored the requested archs. For a matrix row with sm_80 and sm_90:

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

# Code in these formats also runs on some later chips, whereas AMD's code usually runs on just one.
_NVIDIA_FORMATS = (Format.SASS, Format.PTX, Format.LTO)


class _UnitFit(msgspec.Struct, frozen=True):
    """A source file's code, with how well it serves the arch."""

    unit: Unit
    fit: Fit


def check_arch(library: Library, arch: Arch, expect: Expectation) -> Iterator[Finding]:
    """Judge a library that has device code against one of the archs that it is meant for."""
    contents = describe(library.images)
    advice = f"{_arch_variables_advice(arch)}; if the library is meant for fewer archs, list them under `libraries:`"
    fits = _unit_fits(library, arch)
    best = max((unit_fit.fit for unit_fit in fits), default=Fit.NONE)

    if best is Fit.NONE:
        message = f"nothing in it runs on {arch.name}; it holds {contents}"
        yield finding(library.path, WRONG, "missing-arch", message, advice)
        return
    if best is Fit.JIT:
        message = (
            f"nothing in it was compiled for {arch.name}, which only the driver's JIT can serve; it holds {contents}"
        )
        yield finding(library.path, WRONG, "jit-only", message, advice)
        return
    if best is Fit.COMPATIBLE:
        # Such as sm_80 code on sm_86. That is a mistake only if the build was told to compile for sm_86.
        kind = WRONG if expect.compiled_for_archs else NOTE
        message = f"it runs on {arch.name}, but that arch's own branches were never compiled; it holds {contents}"
        yield finding(library.path, kind, "compatible-only", message, advice)

    worse_fits = [unit_fit for unit_fit in fits if unit_fit.fit < best]
    if worse_fits:
        yield _partial_arch(library, arch, worse_fits, len(fits), expect)
    if arch.ptx:  # the arch was written with `+PTX`
        yield from _check_ptx(library, arch, expect)


def has_ptx(images: Iterable[Image], arch: Arch) -> bool:
    """Tell whether there is PTX for the arch itself.

    Older PTX doesn't count, because it lacks the arch's `#if` branches. Nor does PTX with an `a` or `f` suffix,
    because it doesn't run on all later chips.
    """
    return any(image.format is Format.PTX and image.arch == arch.name for image in images)


def _arch_variables_advice(arch: Arch) -> str:
    """Advise how a build can learn the row's archs."""
    variables = ", ".join(arch.backend.arch_variables)
    if variables:
        return f"have the build read {variables} or CROSSWARP_ARCHS"
    return "have the build read CROSSWARP_ARCHS"


def _advice_for_some_files(arch: Arch) -> str:
    return f"{_arch_variables_advice(arch)}; if that is meant, list the library with its archs under `libraries:`"


def _unit_fits(library: Library, arch: Arch) -> list[_UnitFit]:
    """Tell how well each of the library's source files for the backend serves the arch."""
    backend = arch.backend
    # With `-rdc=true`, the library keeps the units that its code was linked from. If each of them has code for the
    # arch, the driver can link them again at load time. That counts as JIT.
    relocatable_fits = [backend.best_fit(unit.images, arch) for unit in library.code if unit.relocatable]
    can_relink = bool(relocatable_fits) and Fit.NONE not in relocatable_fits

    fits = []
    for unit in library.loaded_units:
        if has_code_for(unit.images, backend):
            fit = backend.best_fit(unit.images, arch)
            if fit is Fit.NONE and can_relink:
                fit = Fit.JIT
            fits.append(_UnitFit(unit, fit))
    return fits


def _partial_arch(
    library: Library, arch: Arch, worse_fits: Sequence[_UnitFit], total: int, expect: Expectation
) -> Finding:
    """Report the source files that fit an arch worse than the library's best file does. `total` counts all files."""
    units = [unit_fit.unit for unit_fit in worse_fits]
    contents = describe(images_of(units))
    message = f"{len(worse_fits)} of its {total} compiled files were not compiled for {arch.name}; they hold {contents}"

    # A library under `libraries:` in matrix.yaml is a declared exception, and so gets only a note.
    is_listed = expect.listed_archs(library.name) is not None
    if not is_listed and any(_ignored_the_archs(unit, arch, expect) for unit in units):
        return finding(library.path, WRONG, "partial-arch", message, _advice_for_some_files(arch))
    if any(unit_fit.fit is Fit.NONE for unit_fit in worse_fits):
        return finding(library.path, NOTE, "partial-arch", message, "launch only those that can run on that chip")
    return finding(library.path, NOTE, "partial-arch", message)


def _ignored_the_archs(unit: Unit, arch: Arch, expect: Expectation) -> bool:
    """Tell whether a file's compile command ignored the requested archs, rather than choosing its own on purpose.

    With `arch` sm_90, a file with only sm_75 code ignored them. With sm_80, a file with only sm_90a code did not.
    """
    # If sm_90a is requested, accept sm_90 too: builds often use the suffix only for the files that need it.
    plain_arch = Arch(arch.name.removesuffix(arch.suffix))
    fit = arch.backend.best_fit(unit.images, plain_arch)
    if fit is Fit.NATIVE:
        return False
    if fit is Fit.JIT:  # the file has PTX that suits the arch, so it could have been compiled for the arch too
        return True
    if fit is Fit.COMPATIBLE:
        return expect.compiled_for_archs and not _is_compatible_on_purpose(unit, plain_arch, expect)

    # Nothing in the file runs on the arch.
    nvidia_targets = [Arch(image.arch) for image in unit.images if image.format in _NVIDIA_FORMATS]
    if nvidia_targets:
        # A newer target, or one with a suffix, suggests code that needs that chip. An older plain one is a mistake.
        return any(not target.suffix and target.number < arch.number for target in nvidia_targets)
    # AMD's archs have no such order, so the file is a mistake only if it runs on none of the row's archs.
    return all(other.backend.best_fit(unit.images, other) is Fit.NONE for other in expect.archs)


def _is_compatible_on_purpose(unit: Unit, plain_arch: Arch, expect: Expectation) -> bool:
    """Tell whether compatible code is intended: it is for a family (`sm_100f`), or for another of the row's archs."""
    row_archs = {arch.name for arch in expect.archs}
    for image in unit.images:
        # An image with `compiled_as` was made from an older arch's `#if` branches, so its own arch shows no intent.
        if image.compiled_as or plain_arch.backend.best_fit([image], plain_arch) is not Fit.COMPATIBLE:
            continue
        if image.arch in row_archs or Arch(image.arch).suffix:
            return True
    return False


def _check_ptx(library: Library, arch: Arch, expect: Expectation) -> Iterator[Finding]:
    """Check that the library has the PTX that an arch with `+PTX` asks for."""
    if not has_ptx(library.images, arch):
        message = f"{arch} asks for {arch.name} PTX, which later chips compile; it holds {describe(library.images)}"
        yield finding(library.path, WRONG, "missing-ptx", message, _arch_variables_advice(arch))
    elif expect.listed_archs(library.name) is None and _some_file_lacks_ptx(library, arch):
        message = f"{arch} asks for PTX, and some of its compiled files have {arch.name} machine code and no PTX"
        yield finding(library.path, WRONG, "missing-ptx", message, _advice_for_some_files(arch))


def _some_file_lacks_ptx(library: Library, arch: Arch) -> bool:
    """Tell whether a file that was compiled for the arch will have nothing to run on later chips."""
    # With `-rdc=true`, only the relocatable units have PTX and the linked units don't, so look at the former.
    units = [unit for unit in library.code if unit.relocatable]
    if not units:
        units = library.code
    for unit in units:
        is_for_arch = any(image.arch == arch.name for image in unit.images)
        if is_for_arch and not any(image.format is Format.PTX for image in unit.images):
            return True
    return False
