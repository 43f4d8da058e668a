"""Guesses what a project supports: the `support`, `hipify` and `defines` of its first matrix.

Projects rarely state this, so the guess is each backend's usual range of versions and archs, adjusted by what the build
scripts say. For example, `find_package(CUDAToolkit 12.2)` gives `cuda: ">=12.2"`.
"""

import re

from msgspec.structs import replace

from crosswarp.backends import Arch, Backend, cpu_backends
from crosswarp.backends.archs import ArchRange
from crosswarp.init import cmake, steps
from crosswarp.init.survey import Survey
from crosswarp.matrix.model import Hipify, Matrix, Support
from crosswarp.matrix.requirements import torch_range
from crosswarp.versions import ANY, Range


def guess_matrix(survey: Survey) -> Matrix:
    """Make a matrix that has no variants yet."""
    toolkits = {backend: _toolkit_versions(survey, backend) for backend in survey.backends}
    if _builds_without_gpu(survey):
        toolkits |= dict.fromkeys(cpu_backends(), ANY)

    archs: list[ArchRange] = []
    for backend in survey.backends:
        archs += _archs(survey, backend)

    torch = torch_range(steps.build_requires(survey) + steps.check_requires(survey))
    support = Support(toolkits=toolkits, archs=tuple(archs), torch=torch or ANY)
    return replace(survey.base_matrix, support=support, hipify=survey.hipify, defines=_defines(survey))


def _toolkit_versions(survey: Survey, backend: Backend) -> Range:
    """Return the backend's usual range of versions, starting at the minimum in CMake's `find_package` if it has one."""
    usual = Range.parse(backend.usual_support)
    oldest = cmake.oldest_toolkit(survey.cmake_text, backend)
    if oldest and oldest in usual:
        return Range.parse(f">={oldest}")
    return usual


def _builds_without_gpu(survey: Survey) -> bool:
    if "CppExtension" in survey.packaging_text:  # torch's extension class for CPU-only code
        return True
    # An option like USE_CUDA suggests a CPU build when it is off. With two backends, off may just select the other.
    return len(survey.backends) == 1 and bool(cmake.backend_options(survey.cmake_text))


def _archs(survey: Survey, backend: Backend) -> list[ArchRange]:
    """List the backend's usual arch ranges, preceded by any hard-coded archs of the build that lie outside them."""
    usual = [ArchRange.parse(text) for text in backend.usual_archs]
    unusual = []
    for arch in sorted(survey.fixed_archs, key=Arch.sort_key):
        if arch.backend is backend and not any(arch in archs for archs in usual):
            unusual.append(ArchRange(arch))
    return unusual + usual


def _defines(survey: Survey) -> dict[Backend, tuple[str, ...]]:
    """Find the macros, such as `USE_HIP`, by which the build tells the sources which backend they are compiled for."""
    if len(survey.backends) < 2:  # with one backend, there is nothing to tell apart
        return {}
    if survey.hipify is not Hipify.NO:  # under torch, USE_CUDA may be defined for ROCm too
        return {}
    defines = {}
    for backend in survey.backends:
        macros = [
            macro
            for macro in backend.signs.macros
            if _build_defines_macro(survey, macro) and macro in survey.source_text
        ]
        if macros:
            defines[backend] = tuple(macros)
    return defines


def _build_defines_macro(survey: Survey, macro: str) -> bool:
    """Tell whether the build passes a macro to the compiler. Reading a variable of that name doesn't count."""
    forms = (
        rf"-D{macro}\b",  # a compiler flag: -DUSE_HIP
        # The lookbehind skips a call such as `os.getenv("USE_HIP", "0")`.
        rf"(?<!\w)\(\s*[\"']{macro}[\"']\s*,",  # a pair in `define_macros`: ("USE_HIP", None)
        # At most 500 characters of other arguments are skipped, so that an unclosed `(` can't make the search slow.
        rf"_definitions\s*\([^)]{{0,500}}?\b{macro}\b",  # add_compile_definitions(USE_HIP)
    )
    return any(re.search(form, survey.build_text) for form in forms)
