"""The variables that tell a build which variant it is."""

from crosswarp.backends import CPU, CUDA, ROCM, Arch
from crosswarp.matrix.model import Variant


def variant_variables(variant: Variant) -> dict[str, str]:
    variables = {
        "CROSSWARP_VARIANT": variant.name,
        "CROSSWARP_BACKEND": str(variant.backend),
        "CROSSWARP_VERSION": str(variant.version or ""),
        "CROSSWARP_ARCHS": ";".join(map(str, variant.archs)),
        "FORCE_CUDA": "0" if variant.backend is CPU else "1",
    }
    if variant.backend is CUDA:
        variables["TORCH_CUDA_ARCH_LIST"] = ";".join(map(_for_torch, variant.archs))
        variables["CUDAARCHS"] = ";".join(arch.name[3:] + ("" if arch.ptx else "-real") for arch in variant.archs)
    if variant.backend is ROCM:
        variables["PYTORCH_ROCM_ARCH"] = ";".join(arch.name for arch in variant.archs)
        # With no --offload-arch and no GPU to ask, plain hipcc would pick an arch of its own.
        variables["HCC_AMDGPU_TARGET"] = ",".join(arch.name for arch in variant.archs)
    return variables | variant.env


def _for_torch(arch: Arch) -> str:
    return f"{arch.number // 10}.{arch.number % 10}{arch.suffix}{'+PTX' * arch.ptx}"
