"""Says, for each release of each product, where its headers are and how a compiler would read them."""

import fnmatch
import hashlib
import os
import re
import subprocess
import sysconfig
from pathlib import Path

import msgspec

from ci.facts import names_pins, toolkits, wheels
from crosswarp.catalog.names import Product
from crosswarp.versions import Version

DEBIAN = "http://deb.debian.org/debian"


class Pass(msgspec.Struct, frozen=True):
    """One translation unit. A release has several, because a name may be declared for only some archs."""

    flags: list[str]
    includes: list[str]
    """The public headers. A private one is credited to the first of them that reaches it."""


class Source(msgspec.Struct, frozen=True):
    """One release's headers."""

    folders: list[Path]
    """The product's include folders."""
    other_folders: list[Path]
    """What those need in order to parse."""
    files: dict[str, Path]
    """The headers whose names count, by their spelling in an `#include`."""
    listed: list[str]
    """The headers that are facts themselves."""
    passes: list[Pass]
    covers: tuple[str, ...] = ("",)


def releases(product: Product) -> list[str]:
    return list(getattr(names_pins.load(), product))


def source(product: Product, release: str) -> Source:
    """Download a release's headers if they aren't in the cache, and describe them."""
    return {Product.CUDA: _cuda, Product.ROCM: _rocm, Product.TORCH: _torch}[product](release)


# CUDA

CUDA_OPT_INS = ["-DCUDA_ENABLE_DEPRECATED", "-D_CG_ABI_EXPERIMENTAL"]
_PER_THREAD = "-DCUDA_API_PER_THREAD_DEFAULT_STREAM"  # renames every function that takes a stream
_CUDA_UMBRELLAS = """
    cuda_runtime.h cuda.h cuda_fp16.h cuda_bf16.h cuda_fp8.h cuda_fp6.h cuda_fp4.h cuda_tf32.h mma.h cuComplex.h
    cublas_v2.h cublasLt.h cooperative_groups.h cuda_pipeline.h cuda_awbarrier.h crt/device_fp128_functions.h
"""
_CUDA_PUBLIC = """
    cudaTypedefs.h cudaProfiler.h cuda_profiler_api.h cuda_occupancy.h math_constants.h cublasXt.h
    device_launch_parameters.h cooperative_groups/*
"""
_CCCL_PUBLIC = "cub/*.cuh thrust/*.h"
_CUDA_PRIVATE = "*/detail/* */details/* cub/*/specializations/* cub/agent/* cub/device/dispatch/* crt/* *.inl"
# These need another vendor's headers, or a compiler mode of their own.
_CUDA_UNPARSED = "thrust/system/omp/* thrust/system/tbb/* thrust/system/cuda/experimental/*"
# Libraries that happen to share these wheels. libcu++'s headers are listed, but its names are not read.
_NOT_CUDA = "CL/* nv* fatbinary* cuda/* *.cmake *.txt crt/host_runtime.h"


def _cuda(release: str) -> Source:
    folders = []
    for filename in names_pins.load().cuda[release]:
        folder = wheels.headers(filename)
        folders.append(folder)
        if (folder / "cccl").is_dir():
            folders.insert(0, folder / "cccl")
    found = _without(_files_in(folders), "cccl/*")
    files = _without(found, _NOT_CUDA)
    public = _without(files, _CUDA_PRIVATE)
    others = []
    if "cuda/std/version" not in found:
        # The wheels of 12.0 to 12.2 leave libcu++ out, though the toolkit has it.
        others.append(toolkits.cuda_home(release) / "include")
    libcudacxx = _without(_matching(found | _files_in(others), "cuda/*"), "*/detail/* */__*")

    umbrellas = [name for name in _CUDA_UMBRELLAS.split() if name in files]
    core = umbrellas + list(_matching(public, _CUDA_PUBLIC))
    cccl = list(_without(_matching(public, _CCCL_PUBLIC), _CUDA_UNPARSED))
    # cuBLAS's first API can't be in one file with its second.
    legacy = ["cuda_runtime.h", "cublas.h", "cuda_fp16.h", "cuda_bf16.h", "mma.h", "cooperative_groups.h"]

    nvcc = _as_nvcc(Version.parse(release))
    newest_arch = 1000 if Version.parse(release) >= (12, 8) else 900
    passes = [
        Pass([*nvcc, "-D__CUDA_ARCH_LIST__=800"], core + cccl),
        Pass([*nvcc, *_device_pass(newest_arch), *CUDA_OPT_INS, "-D__CUDACC_RDC__", _PER_THREAD], core),
        Pass([*nvcc, *_device_pass(520), *CUDA_OPT_INS, "-D__CUDACC_RDC__"], legacy),
    ]
    listed = list(_without(public, "*.hpp") | libcudacxx)
    return Source(folders, others, files, listed, passes)


def _as_nvcc(release: Version) -> list[str]:
    """Give the flags under which clang sees what nvcc's front end sees.

    clang's own CUDA mode replaces many of the toolkit's headers, so this is plain C++ with nvcc's macros.
    """
    return [
        *("-x", "c++", "-std=c++17", "-D__CUDACC__", "-D__NVCC__", "-D__NV_NO_HOST_COMPILER_CHECK"),
        *(f"-D__CUDACC_VER_MAJOR__={release.major}", f"-D__CUDACC_VER_MINOR__={release.minor}"),
        *("-D__CUDACC_VER_BUILD__=99", "-DCUDA_DOUBLE_MATH_FUNCTIONS"),
        *(f"-D__CUDA_API_VER_MAJOR__={release.major}", f"-D__CUDA_API_VER_MINOR__={release.minor}"),
    ]


def _device_pass(arch: int) -> list[str]:
    return [f"-D__CUDA_ARCH__={arch}", f"-D__CUDA_ARCH_LIST__={arch}", f"-D__CUDA_ARCH_FEAT_SM{arch // 10}_ALL"]


# ROCm

ROCM_OPT_INS = ["-DHIP_ENABLE_WARP_SYNC_BUILTINS", "-DHIP_ENABLE_EXTRA_WARP_SYNC_TYPES", "-DHIPBLAS_V2"]
AS_HIPCC = ["-x", "hip", "-std=c++17", "-nogpulib", "-nogpuinc", "-D__HIP_PLATFORM_AMD__"]
_ROCM_UMBRELLAS = """
    hip/hip_runtime.h hip/hip_fp16.h hip/hip_bf16.h hip/hip_bfloat16.h hip/hip_fp8.h hip/hip_fp6.h hip/hip_fp4.h
    hip/hip_complex.h hip/hip_cooperative_groups.h hip/hip_math_constants.h hip/hip_ext.h hip/hip_ext_ocp.h
    hip/hiprtc.h hipblas/hipblas.h
"""


def _rocm(release: str) -> Source:
    pins = names_pins.load().rocm[release]
    folders = [_debian_headers(package) for package in pins.debian]
    if pins.triton:
        folders.append(wheels.headers(pins.triton, under="amd/include"))
    files = _without(_matching(_files_in(folders), "hip/* hipblas/* hipblas-common/*"), "*/nvidia_detail/*")

    umbrellas = [name for name in _ROCM_UMBRELLAS.split() if name in files]
    # hipcc includes clang's wrapper first, which has the device math functions.
    includes = ["__clang_hip_runtime_wrapper.h", *umbrellas]
    passes = [Pass([*AS_HIPCC, "--cuda-host-only"], includes)]
    for arch in ("gfx942", "gfx950", "gfx1100"):
        passes.append(Pass([*AS_HIPCC, "--cuda-device-only", f"--offload-arch={arch}", *ROCM_OPT_INS], includes))
    borrowed = [_debian_headers(package) for package in pins.borrowed]
    return Source(folders, borrowed, files, list(files), passes, pins.covers)


def _debian_headers(package: names_pins.DebianPackage) -> Path:
    folder = wheels.CACHE / "headers" / Path(package.path).stem
    with wheels.filling(folder) as scratch:
        if scratch:
            response = wheels.session().get(f"{DEBIAN}/{package.path}", timeout=wheels.TIMEOUT_S)
            response.raise_for_status()
            if hashlib.sha256(response.content).hexdigest() != package.sha256:
                raise OSError(f"{package.path} is not the file that was pinned")
            archive = scratch / "package.deb"
            archive.write_bytes(response.content)
            subprocess.run(["dpkg-deb", "--extract", archive, scratch], check=True)
    return folder / "usr/include"


# torch

_TORCH_UMBRELLAS = "torch/library.h ATen/cuda/CUDAContext.h ATen/ATen.h torch/all.h torch/script.h torch/extension.h"
_TORCH_PUBLIC = """
    ATen/*.h ATen/cuda/*.cuh c10/*.h torch/headeronly/*.h torch/csrc/stable/*.h torch/csrc/inductor/aoti_torch/c/shim.h
    THC/* ATen/native/cuda/KernelUtils.cuh ATen/native/cuda/Loops.cuh ATen/native/cuda/block_reduce.cuh
    ATen/native/cuda/MemoryAccess.cuh
"""
# Parts that can't be included alone or twice, are for another platform, or hold nothing but generated kernels.
_TORCH_UNPARSED = """
    ATen/ops/* ATen/native/*.h ATen/cpu/* ATen/cudnn/* ATen/miopen/* ATen/functorch/* ATen/cuda/tunable/* */test/*
    *-inl.h *_inl.h ATen/*Functions.h *win32*
    ATen/Parallel?*.h c10/util/complex_*.h c10/util/logging_is_* c10/cuda/driver_api.h */cpu/vec/*
    ATen/CollapseDims.h ATen/core/CheckMemoryFormat.h ATen/core/TransformationHelper.h *_impl.h */test_helpers.h
    ATen/cuda/ApplyGridUtils.cuh *Raw.cuh torch/headeronly/util/complex_*.h c10/util/Semaphore.h
"""
# A CUDA wheel says nothing of what the builds for other devices ship.
_OTHER_DEVICES = "*/hip/* */xpu/* */mps/* */metal/* */mtia/*"
# Generated declarations of each operator for each backend, in namespaces that are not read.
_PER_KERNEL = """
    ATen/ops/*_dispatch.h ATen/ops/*_meta.h ATen/ops/*_ops.h ATen/RedispatchFunctions.h ATen/RegistrationDeclarations.h
    ATen/VmapGeneratedPlumbing.h torch/csrc/autograd/generated/Functions.h torch/csrc/inductor/aoti_torch/generated/*
"""


def _torch(release: str) -> Source:
    pins = names_pins.load()
    root = wheels.headers(pins.torch[release], under="torch/include")
    folders = [root / "torch/csrc/api/include", root]
    files = _matching(_files_in(folders), "ATen/* c10/* torch/* THC/*")
    files = _without(files, f"torch/csrc/api/include/* {_PER_KERNEL}")
    for_cuda = _without(files, _OTHER_DEVICES)

    umbrellas = _TORCH_UMBRELLAS.split()
    public = list(_without(_matching(for_cuda, _TORCH_PUBLIC), _TORCH_UNPARSED))
    flags = [*_as_nvcc(Version((12, 8))), "-D__CUDA_ARCH_LIST__=800", torch_standard(release), "-DUSE_CUDA"]
    passes = [Pass(flags, ["cuda_runtime.h", *umbrellas, *public])]
    others = [wheels.headers(filename) for filename in pins.torch_needs]
    others.append(Path(sysconfig.get_path("include")))
    return Source(folders, others, files, list(for_cuda), passes)


def torch_standard(release: str) -> str:
    return "-std=c++20" if Version.parse(release) >= (2, 12) else "-std=c++17"


def _files_in(folders: list[Path]) -> dict[str, Path]:
    """Give each file by its spelling in an `#include`, in sorted order. An earlier folder hides a later one."""
    files: dict[str, Path] = {}
    for folder in folders:
        for parent, _, names in os.walk(folder):
            prefix = f"{parent}/".removeprefix(f"{folder}/")
            for name in names:
                files.setdefault(prefix + name, Path(parent, name))
    return dict(sorted(files.items()))


def _matching(files: dict[str, Path], patterns: str) -> dict[str, Path]:
    wanted = _any_of(patterns)
    return {name: path for name, path in files.items() if wanted.match(name)}


def _without(files: dict[str, Path], patterns: str) -> dict[str, Path]:
    unwanted = _any_of(patterns)
    return {name: path for name, path in files.items() if not unwanted.match(name)}


def _any_of(patterns: str) -> re.Pattern[str]:
    """Compile shell patterns with spaces between them. A `*` also matches slashes."""
    return re.compile("|".join(fnmatch.translate(pattern) for pattern in patterns.split()))
