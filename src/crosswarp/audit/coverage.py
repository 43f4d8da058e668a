"""Does the build hold device code, and for the archs that were promised?"""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from crosswarp.audit.compatibility import backend_of, best_fit, has_ptx
from crosswarp.audit.images import Unit
from crosswarp.audit.libraries import Library
from crosswarp.audit.symbols import VENDOR_LIBRARIES
from crosswarp.audit.verdicts import NOTE, UNCHECKED, WRONG, finding
from crosswarp.backends import CPU, CUDA, ROCM, Arch, Backend
from crosswarp.backends.device_code import Fit, Format, Image
from crosswarp.findings import Finding
from crosswarp.matrix.model import Variant

# auditwheel copies the libraries that a build links into NAME.libs.
_COPIED_IN = re.compile(rf"[^/]+\.libs/lib(?:{'|'.join(VENDOR_LIBRARIES)})", re.IGNORECASE)
_NOT_COMPILED = ("jit-only", "compatible-only", "partial-arch")
_PARTIAL_ADVICE = "{}; if that is meant, list the library with its archs under `libraries:`"
_FLAGS = {
    CUDA: "have the build read TORCH_CUDA_ARCH_LIST, CUDAARCHS or CROSSWARP_ARCHS",
    ROCM: "have the build read PYTORCH_ROCM_ARCH or CROSSWARP_ARCHS",
}


class Expectation(msgspec.Struct, frozen=True, kw_only=True):
    backend: Backend | None = None
    """None takes it from the archs."""
    archs: tuple[Arch, ...] = ()
    libraries: dict[str, tuple[Arch, ...]] = {}
    """Libraries, by glob, that are meant for only these archs; with none, for no device code."""
    provided: tuple[str, ...] = ()
    """Globs of symbols that the program which loads the build provides."""
    compiled_for_archs: bool = False
    """The build was told to compile for each arch, so code that merely runs there is not enough."""

    @classmethod
    def of(cls, variant: Variant) -> "Expectation":
        return cls(backend=variant.backend, archs=variant.archs, libraries=variant.libraries, compiled_for_archs=True)

    @property
    def backends(self) -> list[Backend]:
        return sorted({self.backend or CPU, *(arch.backend for arch in self.archs)} - {CPU}, key=str)

    def exception(self, name: str) -> tuple[Arch, ...] | None:
        return next((archs for pattern, archs in self.libraries.items() if _matches(name, pattern)), None)


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"*/{pattern}")


def _label(image: Image) -> str:
    if image.compiled_as:
        return f"{image.arch} (compiled as {image.compiled_as})"
    return image.arch


def describe(images: Iterable[Image]) -> str:
    ordered = sorted(set(images), key=lambda image: (len(image.arch.partition(":")[0].rstrip("af")), image.arch))
    by_format = {form: " ".join(_label(image) for image in ordered if image.format is form) for form in Format}
    parts = [archs if form is Format.GFX else f"{form} {archs}" for form, archs in by_format.items() if archs]
    return "; ".join(parts) or "no device code"


def check_coverage(files: Sequence[Path], libraries: Sequence[Library], expect: Expectation) -> Iterator[Finding]:
    where = str(files[0]) if files else "."
    own = [library for library in libraries if not _COPIED_IN.match(library.name)]
    for backend in expect.backends:
        yield from _presence(files, own, expect, backend)
        yield from _unserved(where, own, expect, backend)
    for library in libraries:
        for found in _library(library, expect):
            # A vendor chose its library's archs. It has to run on ours, and need not be compiled for them.
            if _COPIED_IN.match(library.name) and found.rule in _NOT_COMPILED:
                yield msgspec.structs.replace(found, kind=NOTE)
            else:
                yield found
    for pattern in expect.libraries:
        if libraries and not any(_matches(library.name, pattern) for library in libraries):
            yield finding(where, NOTE, "unused-exception", f"no library matches {pattern!r}")


def _holds(library: Library, backend: Backend) -> bool:
    return any(backend_of(image) is backend for image in library.images)


def _presence(
    files: Sequence[Path], libraries: Sequence[Library], expect: Expectation, backend: Backend
) -> Iterator[Finding]:
    holders = [library for library in libraries if _holds(library, backend)]
    if holders:
        # A pure wheel beside a GPU one is normal; the same project's wheel for another Python is not.
        wheels = {library.wheel for library in holders if library.wheel}
        projects = {Path(wheel).name.partition("-")[0] for wheel in wheels}
        lacking = [str(file) for file in files if str(file) not in wheels and file.name.partition("-")[0] in projects]
    else:
        excused = [expect.exception(library.name) == () for library in libraries] or [expect.exception("") == ()]
        lacking = [] if all(excused) else [str(files[0]) if files else "."]
    for path in lacking:
        if any(library.unread or library.damaged for library in libraries):
            yield finding(path, UNCHECKED, "no-device-code", f"no {backend.label} code in the files that could be read")
            continue
        held = describe(image for library in libraries for image in library.images)
        yield finding(
            path,
            WRONG,
            "no-device-code",
            f"holds no {backend.label} device code"
            + (f", only {held}" if not holders and held != describe(()) else ""),
            "a build may fall back to the CPU where it sees no GPU; if it has no kernels, say `libraries: {'*': []}`",
        )


def _unserved(where: str, libraries: Sequence[Library], expect: Expectation, backend: Backend) -> Iterator[Finding]:
    """Libraries for only some archs don't vouch for a main one that was built without its kernels."""
    holders = [library for library in libraries if _holds(library, backend)]
    general = [library for library in libraries if expect.exception(library.name) is None]
    if not holders or not general or any(one.unread or one.damaged or _holds(one, backend) for one in general):
        return
    for arch in expect.archs:
        is_judged = any(arch in (expect.exception(library.name) or ()) for library in libraries)
        if arch.backend is backend and not is_judged and not any(best_fit(one.images, arch) for one in holders):
            message = f"no library has code that runs on {arch.name}"
            advice = f"if {general[0].name} is meant to hold no device code, list it under `libraries:` with []"
            yield finding(where, WRONG, "missing-arch", message, advice)


def _library(library: Library, expect: Expectation) -> Iterator[Finding]:
    if library.unread or library.damaged:
        return
    exception, held = expect.exception(library.name), describe(library.images)
    if exception is None:
        wanted = [arch for arch in expect.archs if _holds(library, arch.backend)]
    else:
        wanted = [arch for arch in exception if arch.backend in expect.backends or not expect.backends]
    if wanted and not library.code:
        message = f"is meant for {', '.join(map(str, wanted))}, and holds no device code"
        yield finding(library.path, WRONG, "no-device-code", message)
    elif wanted:
        for arch in wanted:
            yield from _arch(library, arch, expect)
    elif library.code and (exception == () or expect.backend is CPU):
        yield finding(
            library.path, NOTE, "unexpected-device-code", f"is meant to hold no device code, and holds {held}"
        )
    elif library.code and exception is None:
        yield finding(library.path, UNCHECKED, "missing-arch", f"no archs were given to compare with its {held}")


def _arch(library: Library, arch: Arch, expect: Expectation) -> Iterator[Finding]:
    """Judge how a library serves one arch."""
    path, held = library.path, describe(library.images)
    advice = f"{_FLAGS[arch.backend]}; if the library is meant for fewer archs, list them under `libraries:`"
    fits = _fits(library, arch)
    best = max((fit for _, fit in fits), default=Fit.NONE)
    if best is Fit.NONE:
        yield finding(path, WRONG, "missing-arch", f"nothing in it runs on {arch.name}; it holds {held}", advice)
        return
    if best is Fit.JIT:
        message = f"nothing in it was compiled for {arch.name}, which only the driver's JIT can serve; it holds {held}"
        yield finding(path, WRONG, "jit-only", message, advice)
        return
    if best is Fit.COMPATIBLE:
        kind = WRONG if expect.compiled_for_archs else NOTE
        message = f"it runs on {arch.name}, but that arch's own branches were never compiled; it holds {held}"
        yield finding(path, kind, "compatible-only", message, advice)
    lesser = [(unit, fit) for unit, fit in fits if fit < best]
    if lesser:
        yield _partial(library, arch, lesser, len(fits), expect)
    if arch.ptx and not has_ptx(library.images, arch):
        message = f"{arch} asks for {arch.name} PTX, which later chips compile; it holds {held}"
        yield finding(path, WRONG, "missing-ptx", message, _FLAGS[arch.backend])
    elif arch.ptx and expect.exception(library.name) is None and _lacks_ptx_in_part(library, arch):
        message = f"{arch} asks for PTX, and some of its compiled files have {arch.name} machine code and no PTX"
        yield finding(path, WRONG, "missing-ptx", message, _PARTIAL_ADVICE.format(_FLAGS[arch.backend]))


def _lacks_ptx_in_part(library: Library, arch: Arch) -> bool:
    """Whether a file that was compiled for the arch will have nothing to run on later chips."""
    # Linked code keeps its PTX with its relocatable parts.
    units = [unit for unit in library.code if unit.relocatable] or library.code
    for unit in units:
        is_for_arch = any(image.arch == arch.name for image in unit.images)
        if is_for_arch and not any(image.format is Format.PTX for image in unit.images):
            return True
    return False


def _fits(library: Library, arch: Arch) -> list[tuple[Unit, Fit]]:
    """Pair each of a library's compiled files for the backend with how well it serves the arch."""
    # The driver can link relocatable code again, if every part has something for the chip.
    relinked = min((best_fit(unit.images, arch) for unit in library.code if unit.relocatable), default=Fit.NONE)
    fits = []
    for unit in library.loaded:
        if any(backend_of(image) is arch.backend for image in unit.images):
            fits.append((unit, max(best_fit(unit.images, arch), min(relinked, Fit.JIT))))
    return fits


def _partial(library: Library, arch: Arch, lesser: list[tuple[Unit, Fit]], total: int, expect: Expectation) -> Finding:
    """Report the files that serve an arch less well than the library's others."""
    held = describe(image for unit, _ in lesser for image in unit.images)
    message = f"{len(lesser)} of its {total} compiled files were not compiled for {arch.name}; they hold {held}"
    is_declared = expect.exception(library.name) is not None
    if not is_declared and any(_ignored_archs(unit, arch, expect) for unit, _ in lesser):
        advice = _PARTIAL_ADVICE.format(_FLAGS[arch.backend])
        return finding(library.path, WRONG, "partial-arch", message, advice)
    if any(fit is Fit.NONE for _, fit in lesser):
        return finding(library.path, NOTE, "partial-arch", message, "launch only those that can run on that chip")
    return finding(library.path, NOTE, "partial-arch", message)


def _ignored_archs(unit: Unit, arch: Arch, expect: Expectation) -> bool:
    """Tell a file that the build's archs never reached from one that is written for particular chips."""
    # The files beside an sm_90a one are often compiled for plain sm_90.
    chip = Arch(arch.name.removesuffix(arch.suffix))
    fit = best_fit(unit.images, chip)
    if fit is not Fit.NONE:
        return fit is Fit.JIT
    if arch.backend is ROCM:
        return not any(best_fit(unit.images, other) for other in expect.archs)
    targets = [Arch(image.arch) for image in unit.images if backend_of(image) is CUDA]
    return any(not target.suffix and target.number < arch.number for target in targets)
