"""Small projects, laid out as people lay theirs out."""

KERNEL = """
    #ifdef USE_HIP
    #include <hip/hip_runtime.h>
    #else
    #include <cuda_runtime.h>
    #endif
    __global__ void twice(float* a) { a[threadIdx.x] *= 2; }
    void launch(float* a) { twice<<<1, 32>>>(a); }
"""

CMAKE = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.21)
        project(twice CXX)
        option(USE_HIP "Build for AMD GPUs" OFF)
        if(USE_HIP)
          enable_language(HIP)
          set_source_files_properties(src/twice.cu PROPERTIES LANGUAGE HIP)
          add_compile_definitions(USE_HIP)
        else()
          enable_language(CUDA)
        endif()
        add_library(twice src/twice.cu)
    """,
    "src/twice.cu": KERNEL,
    "docs/index.md": "",
}

TORCH = {
    "setup.py": """
        from setuptools import setup
        from torch.utils.cpp_extension import BuildExtension, CUDAExtension

        NEEDS = ["torch>=2.4", "numpy"]
        raise SystemExit("init must never run this")
        setup(install_requires=NEEDS, ext_modules=[CUDAExtension("twice._C", ["csrc/twice.cu"])])
    """,
    "csrc/twice.cu": "#include <cuda.h>\n#include <curand_kernel.h>\nPYBIND11_MODULE(_C, m) {}\n",
    "twice/__init__.py": "",
    "tests/test_twice.py": "",
    "README.md": "",
}
