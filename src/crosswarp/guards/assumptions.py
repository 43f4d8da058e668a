"""What the verdicts take for granted, in words, with the setting that would replace each."""

from crosswarp.backends import ROCM
from crosswarp.matrix.model import Hipify, Support
from crosswarp.preprocessor.project import Project
from crosswarp.preprocessor.toolchain_macros import TORCH_HIP_VERSION, USE_ROCM


def assumptions(project: Project) -> list[str]:
    matrix, macros, named = project.matrix, project.macros, project.index.all_lines
    found = []
    if matrix.support == Support():
        found.append("Any toolkit may be used, so little is dead; set `support`, or pass --support 'cuda>=12.0'.")
    if not project.space.required & project.space.backends[ROCM]:
        return found
    if matrix.hipify is Hipify.UNKNOWN and b"CUDA_VERSION" in named:
        found.append("ROCm builds may or may not pass through torch's hipify; set `hipify`, or pass --hipify.")
    if USE_ROCM not in macros.listed and (matrix.hipify is not Hipify.NO or USE_ROCM.encode() in named):
        where = "wherever torch's hipify ran, " * (matrix.hipify is not Hipify.NO)
        where = "on ROCm" if matrix.hipify is Hipify.TORCH else f"{where}wherever {TORCH_HIP_VERSION} is"
        found.append(f"{USE_ROCM} is defined {where}, and never on another backend; `defines` can say otherwise.")
    found += [
        f"{name} may be undefined on ROCm; if your build always defines it, pass --define rocm={name}."
        for name in ("ROCM_VERSION", TORCH_HIP_VERSION)
        if name not in macros.listed and name.encode() in named
    ]
    return found
