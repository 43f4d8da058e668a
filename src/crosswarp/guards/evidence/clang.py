"""Finds where a build script has CUDA compiled by clang instead of nvcc.

clang doesn't define nvcc's version macros, such as `__CUDACC_VER_MAJOR__`. So after `CUDACXX=clang++` or `clang++
--cuda-gpu-arch=sm_80 a.cu`, a guard that tests them may be needed although every supported nvcc passes it.
"""

import re

from crosswarp.guards.evidence.statements import match_offsets, statement_at
from crosswarp.sources.build_scripts import Script

# Flags and settings that make sense only if clang compiles CUDA.
_CLANG_ONLY_FLAGS = (
    re.compile(r"--(?:cuda-gpu-arch|cuda-path|offload-arch=sm_)"),
    re.compile(r"""-x(?<!pytest -x)[\s"',]*cuda(?![\w/.-])"""),  # `-x cuda`, but not `pytest -x cuda` or `-x cuda/a`
    re.compile(r"cuda(?:_clang|:compiler=clang)"),  # Bazel's
    re.compile(r"COMPILE_LANG_AND_ID:CUDA,[\w,]*Clang"),  # a generator expression of CMake
)
# `--offload-arch=$(ARCH)`, or the same in a format string. hipcc takes this flag too.
_COMPUTED_ARCH = re.compile(r"""--offload-arch=["'$%{@]""")
_ABOUT_HIP = re.compile(r"hip|rocm|gfx|amd", re.IGNORECASE)
# What follows a setting's name. It captures the value.
_VALUE = (
    r"(?::\w+)?"  # CMake's type, as in `-DNAME:PATH=`
    r"""["']?[ \t]*[:?]?[=:\s]\s*["']?"""  # `=`, make's `:=` or `?=`, the `:` of YAML and JSON, or CMake's space
    r"""(\$\{\{.*?\}\}|[^\s"']+)"""  # GitHub's `${{ matrix.cxx }}`, or one word
)
_COMPILER_SETTINGS = (
    re.compile(rf"CUDA(?:_COMPILER|CXX){_VALUE}"),  # `CUDACXX=clang++`, `set(CMAKE_CUDA_COMPILER ${CC})`
    re.compile(rf"NVCC(?<!\wNVCC)(?=\s*[:?]?=){_VALUE}"),  # `NVCC := clang++`, but not `USE_NVCC = 1`
)
# CMake's `if(CMAKE_CUDA_COMPILER_ID STREQUAL "Clang")`, and the same as a generator expression.
_COMPILER_ID_TEST = re.compile(r"""CUDA_COMPILER_ID(?:\}?"?\s+(?:STREQUAL|MATCHES)\s+|[:>,])[^\s)]*[Cc]lang""")
# The rest of such an `if`, where its branch only stops the build.
_THEN_FATAL_ERROR = re.compile(r"""["\s]*\)\s*(?i:message)\s*\(\s*FATAL_ERROR""")
# The text before `CUDA_COMPILER_ID` if the test starts the condition: `if(CMAKE_`, but not `if(NOT CMAKE_`.
_PLAIN_IF = re.compile(r"""\s*(?i:(?:else)?if)\s*\(\s*["${]*CMAKE_\Z""")
# The compiler, and not clang-format, clang-tidy or clangd.
_CLANG = re.compile(r"clang(?![-_]?(?:format|tidy)|d)")
# `clang++ a.cu` or `clang++-17 a.cu`. Not `nvcc -ccbin clang++ a.cu`, where clang is only nvcc's host compiler.
_COMPILES_CU = re.compile(r"clang\+\+(?<!ccbin.clang\+\+)[-\d]*[ \t].*\.cu\b")


def clang_offsets(script: Script) -> list[int]:
    """List the offsets at which a script may choose clang to compile CUDA."""
    offsets = match_offsets(_CLANG_ONLY_FLAGS, script)
    for match in _COMPUTED_ARCH.finditer(script.text):
        if _may_be_nvidia_arch(script, match.start()):
            offsets.append(match.start())
    for pattern in _COMPILER_SETTINGS:
        for match in pattern.finditer(script.text):
            if _may_be_clang(match[1], script):
                offsets.append(match.start())
    for match in _COMPILER_ID_TEST.finditer(script.text):
        is_plain_test = _PLAIN_IF.match(statement_at(script, match.start()).before)
        rejects_clang = is_plain_test and _THEN_FATAL_ERROR.match(script.text, match.end())
        # A script that tests for clang is taken to support it, unless the test only stops the build.
        if not rejects_clang:
            offsets.append(match.start())
    for match in _COMPILES_CU.finditer(script.text):
        # With nvcc or HIP in the statement, clang is probably the host compiler, or compiles the file as HIP.
        if not re.search("nvcc|hip", statement_at(script, match.start()).text, re.IGNORECASE):
            offsets.append(match.start())
    return offsets


def _may_be_nvidia_arch(script: Script, offset: int) -> bool:
    """Tell whether the `--offload-arch=$(ARCH)` at an offset may be for clang's CUDA mode, and not for hipcc."""
    if not _ABOUT_HIP.search(script.text):
        return True
    # The script is for both vendors, or for AMD alone.
    if _ABOUT_HIP.search(statement_at(script, offset).text):
        return False
    # The statement doesn't show the vendor, so the rest of the script must mention both an NVIDIA arch and clang.
    return "sm_" in script.text and bool(_CLANG.search(script.text))


def _may_be_clang(value: str, script: Script) -> bool:
    """Tell whether the value that a script gives to the CUDA compiler may be clang."""
    if "nvcc" in value.lower():
        return False
    if "clang" in value.lower():
        return True
    # A variable may hold clang if it is the C++ compiler, as `$(CXX)` is, or if the script mentions clang anywhere.
    is_computed = "$" in value or "{" in value
    return is_computed and ("CXX" in value or bool(_CLANG.search(script.text)))
