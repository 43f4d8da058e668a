"""Checks that a build holds device code, and that each library holds what it is meant to.

`arch_coverage` then judges how well one library serves one arch.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from crosswarp.audit.arch_coverage import check_arch
from crosswarp.audit.known_libraries import VENDOR_LIBRARIES
from crosswarp.audit.model import Expectation, Library, matches_glob
from crosswarp.audit.units import describe
from crosswarp.audit.verdicts import NOTE, UNCHECKED, WRONG, finding
from crosswarp.backends import Arch, Backend
from crosswarp.backends.device_code import Fit, Image
from crosswarp.findings import Finding

# A vendor's library that auditwheel copied into the wheel, such as `mypkg.libs/libcublas-1a2b.so.12`.
_COPIED_IN = re.compile(rf"[^/]+\.libs/lib(?:{'|'.join(VENDOR_LIBRARIES)})", re.IGNORECASE)
# The rules which say that code runs on an arch, at least in part, but was not compiled for it.
_NOT_COMPILED_RULES = ("jit-only", "compatible-only", "partial-arch")


def check_coverage(files: Sequence[Path], build: Sequence[Library], expect: Expectation) -> Iterator[Finding]:
    """Judge the device code of `build`, which has the libraries of `files`."""
    own = [library for library in build if not _COPIED_IN.match(library.name)]
    for backend in expect.gpu_backends:
        holders = [library for library in own if library.has_code_for(backend)]
        if holders:
            yield from _check_twin_wheels(files, own, holders, backend)
            yield from _check_unserved_archs(_first_path(files), own, holders, expect, backend)
        elif not _needs_no_device_code(own, expect):
            yield _no_device_code(_first_path(files), own, backend)

    for library in build:
        for found in _check_library(library, expect):
            # A vendor chose its library's archs. It has to run on ours, and need not be compiled for them.
            if _COPIED_IN.match(library.name) and found.rule in _NOT_COMPILED_RULES:
                yield replace(found, kind=NOTE)
            else:
                yield found

    for glob in expect.libraries:
        if build and not any(matches_glob(library.name, glob) for library in build):
            yield finding(_first_path(files), NOTE, "unused-exception", f"no library matches {glob!r}")


def _first_path(files: Sequence[Path]) -> str:
    """Choose the path for a finding about the whole build."""
    if files:
        return str(files[0])
    return "."


def _needs_no_device_code(libraries: Sequence[Library], expect: Expectation) -> bool:
    """Tell whether `libraries:` lists every library with no archs."""
    if not libraries:
        return expect.listed_archs("") == ()  # only a glob like `*` matches this
    return all(expect.listed_archs(library.name) == () for library in libraries)


def _no_device_code(path: str, libraries: Sequence[Library], backend: Backend) -> Finding:
    """Report that `path` shows no code for the backend. That is wrong only if the audit could have seen it."""
    if not backend.code_formats:
        message = f"the audit can't read {backend.label} device code"
        advice = "to go on without that check, say `libraries: {'*': []}`"
        return finding(path, UNCHECKED, "no-device-code", message, advice)
    if not all(library.was_read for library in libraries):
        return finding(path, UNCHECKED, "no-device-code", f"no {backend.label} code in the files that could be read")

    images: set[Image] = set()
    for library in libraries:
        images |= library.images
    message = f"holds no {backend.label} device code"
    if images and not any(library.has_code_for(backend) for library in libraries):
        message += f", only {describe(images)}"
    advice = "a build may fall back to the CPU where it sees no GPU; if it has no kernels, say `libraries: {'*': []}`"
    return finding(path, WRONG, "no-device-code", message, advice)


def _check_twin_wheels(
    files: Sequence[Path], libraries: Sequence[Library], holders: Sequence[Library], backend: Backend
) -> Iterator[Finding]:
    """Find a wheel that lacks the device code which the same project's wheel for another Python has.

    Another project's pure wheel beside a GPU one is normal.
    """
    gpu_wheels = {library.wheel for library in holders if library.wheel}
    gpu_projects = {_project_name(Path(wheel)) for wheel in gpu_wheels}
    for file in files:
        if str(file) not in gpu_wheels and _project_name(file) in gpu_projects:
            yield _no_device_code(str(file), libraries, backend)


def _project_name(wheel: Path) -> str:
    return wheel.name.partition("-")[0]


def _check_unserved_archs(
    path: str, libraries: Sequence[Library], holders: Sequence[Library], expect: Expectation, backend: Backend
) -> Iterator[Finding]:
    """Find the archs that nothing serves, when only libraries that are listed under `libraries:` have device code.

    Such libraries must not vouch for a main one that was built without its kernels.
    """
    unlisted = []
    listed_archs: set[Arch] = set()
    for library in libraries:
        archs = expect.listed_archs(library.name)
        if archs is None:
            unlisted.append(library)
        else:
            listed_archs.update(archs)
    if not unlisted or any(library.has_code_for(backend) or not library.was_read for library in unlisted):
        return

    for arch in expect.archs:
        # A library that is listed for the arch is judged on its own.
        if arch.backend is not backend or arch in listed_archs:
            continue
        if all(backend.best_fit(library.images, arch) is Fit.NONE for library in holders):
            advice = f"if {unlisted[0].name} is meant to hold no device code, list it under `libraries:` with []"
            yield finding(path, WRONG, "missing-arch", f"no library has code that runs on {arch.name}", advice)


def _check_library(library: Library, expect: Expectation) -> Iterator[Finding]:
    """Compare one library's device code with the archs that it is meant for."""
    if not library.was_read:
        return
    wanted = _wanted_archs(library, expect)
    if not library.code:
        if wanted:
            names = ", ".join(str(arch) for arch in wanted)
            yield finding(library.path, WRONG, "no-device-code", f"is meant for {names}, and holds no device code")
        return
    if wanted:
        for arch in wanted:
            yield from check_arch(library, arch, expect)
        return

    held = describe(library.images)
    listed = expect.listed_archs(library.name)
    is_cpu_build = expect.backend is not None and not expect.backend.is_gpu
    if listed == () or is_cpu_build:
        message = f"is meant to hold no device code, and holds {held}"
        yield finding(library.path, NOTE, "unexpected-device-code", message)
    elif listed is None:
        yield finding(library.path, UNCHECKED, "missing-arch", f"no archs were given to compare with its {held}")


def _wanted_archs(library: Library, expect: Expectation) -> list[Arch]:
    """List the archs that a library must serve, of the backends whose code can be read."""
    listed = expect.listed_archs(library.name)
    if listed is None:
        return [arch for arch in expect.archs if library.has_code_for(arch.backend)]
    readable = [arch for arch in listed if arch.backend.code_formats]
    if expect.gpu_backends:  # one list may serve the rows of several backends
        return [arch for arch in readable if arch.backend in expect.gpu_backends]
    return readable
