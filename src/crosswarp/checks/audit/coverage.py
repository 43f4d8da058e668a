"""Does the build hold device code, and for the archs that were promised?"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from crosswarp.checks.audit.compatibility import Fit, backend_of, best_fit, has_ptx
from crosswarp.checks.audit.images import Format, Image
from crosswarp.checks.audit.libraries import Library
from crosswarp.checks.audit.symbols import VENDOR_LIBRARIES
from crosswarp.checks.audit.verdicts import NOTE, UNCHECKED, WRONG, finding
from crosswarp.findings import Finding
from crosswarp.matrix.archs import Arch, Backend
from crosswarp.matrix.model import Variant

# auditwheel copies the libraries that a build links into NAME.libs.
_COPIED_IN = re.compile(rf"[^/]+\.libs/lib(?:{'|'.join(VENDOR_LIBRARIES)})", re.IGNORECASE)
_FLAGS = {
    Backend.CUDA: "have the build read TORCH_CUDA_ARCH_LIST, CUDAARCHS or CROSSWARP_ARCHS",
    Backend.ROCM: "have the build read PYTORCH_ROCM_ARCH or CROSSWARP_ARCHS",
}


class Expectation(msgspec.Struct, frozen=True, kw_only=True):
    backend: Backend | None = None
    """None takes it from the archs."""
    archs: tuple[Arch, ...] = ()
    libraries: dict[str, tuple[Arch, ...]] = {}
    """Libraries, by glob, that are meant for only these archs; with none, for no device code."""
    provided: tuple[str, ...] = ()
    """Globs of symbols that the program which loads the build provides."""

    @classmethod
    def of(cls, variant: Variant) -> "Expectation":
        return cls(backend=variant.backend, archs=variant.archs, libraries=variant.libraries)

    @property
    def backends(self) -> list[Backend]:
        return sorted({self.backend or Backend.CPU, *(arch.backend for arch in self.archs)} - {Backend.CPU})

    def exception(self, name: str) -> tuple[Arch, ...] | None:
        return next((archs for pattern, archs in self.libraries.items() if _matches(name, pattern)), None)


def _matches(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"*/{pattern}")


def describe(images: Iterable[Image]) -> str:
    ordered = sorted(set(images), key=lambda image: (len(image.arch.partition(":")[0].rstrip("af")), image.arch))
    by_format = {form: " ".join(image.arch for image in ordered if image.format is form) for form in Format}
    parts = [archs if form is Format.GFX else f"{form} {archs}" for form, archs in by_format.items() if archs]
    return "; ".join(parts) or "no device code"


def check_coverage(files: Sequence[Path], libraries: Sequence[Library], expect: Expectation) -> Iterator[Finding]:
    where = str(files[0]) if files else "."
    own = [library for library in libraries if not _COPIED_IN.match(library.name)]
    for backend in expect.backends:
        yield from _presence(files, own, expect, backend)
        yield from _unserved(where, own, expect, backend)
    for library in libraries:
        yield from _library(library, expect)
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
            yield from _arch(library, arch, held)
    elif library.code and (exception == () or expect.backend is Backend.CPU):
        yield finding(
            library.path, NOTE, "unexpected-device-code", f"is meant to hold no device code, and holds {held}"
        )
    elif library.code and exception is None:
        yield finding(library.path, UNCHECKED, "missing-arch", f"no archs were given to compare with its {held}")


def _arch(library: Library, arch: Arch, held: str) -> Iterator[Finding]:
    units = [unit for unit in library.loaded if any(backend_of(image) is arch.backend for image in unit.images)]
    # The driver can link relocatable code again, if every part has something for the chip.
    relinked = min((best_fit(unit.images, arch) for unit in library.code if unit.relocatable), default=Fit.NONE)
    fits = Counter(max(best_fit(unit.images, arch), min(relinked, Fit.JIT)) for unit in units)
    total, path = fits.total(), library.path
    if fits[Fit.NONE] == total:
        advice = f"{_FLAGS[arch.backend]}; if the library is meant for fewer archs, list them under `libraries:`"
        yield finding(path, WRONG, "missing-arch", f"nothing in it runs on {arch.name}; it holds {held}", advice)
        return
    if fits[Fit.NONE]:
        message = f"{fits[Fit.NONE]} of its {total} compiled files have nothing that runs on {arch.name}"
        yield finding(path, NOTE, "partial-arch", message, "their kernels must never be launched on that chip")
    if fits[Fit.JIT]:
        message = f"{fits[Fit.JIT]} of its {total} compiled files run on {arch.name} only once the driver compiles them"
        yield finding(path, NOTE, "jit-only", f"{message}; it holds {held}", _FLAGS[arch.backend])
    if arch.ptx and not has_ptx(library.images, arch):
        message = f"{arch} asks for PTX that later chips can run; it holds {held}"
        yield finding(path, WRONG, "missing-ptx", message, _FLAGS[arch.backend])
