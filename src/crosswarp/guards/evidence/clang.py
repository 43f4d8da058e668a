"""Finds where a build script has CUDA compiled by clang instead of nvcc."""

import re

from crosswarp.guards.evidence.statements import offsets_of, statement_at
from crosswarp.sources.build_scripts import Script

_FLAGS = (
    re.compile(r"--(?:cuda-gpu-arch|cuda-path|offload-arch=sm_)"),
    re.compile(r"""-x(?<!pytest -x)[\s"',]*cuda(?![\w/.-])"""),
    re.compile(r"cuda(?:_clang|:compiler=clang)"),  # Bazel's
    re.compile(r"COMPILE_LANG_AND_ID:CUDA,[\w,]*Clang"),
)
# `--offload-arch=$(ARCH)`, or the same in a format string. hipcc takes this flag too.
_COMPUTED_ARCH = re.compile(r"""--offload-arch=["'$%{@]""")
_ABOUT_HIP = re.compile(r"hip|rocm|gfx|amd", re.IGNORECASE)
# A setting of the CUDA compiler, such as `CUDACXX=clang++` or `set(CMAKE_CUDA_COMPILER ${CC})`. It captures the value.
_VALUE = r"""(?::\w+)?["']?[ \t]*[:?]?[=:\s]\s*["']?(\$\{\{.*?\}\}|[^\s"']+)"""
_COMPILER_SETTINGS = (
    re.compile(rf"CUDA(?:_COMPILER|CXX){_VALUE}"),
    re.compile(rf"NVCC(?<!\wNVCC)(?=\s*[:?]?=){_VALUE}"),
)
# CMake's `if(CMAKE_CUDA_COMPILER_ID STREQUAL "Clang")`, and the same as a generator expression.
_ID_TEST = re.compile(r"""CUDA_COMPILER_ID(?:\}?"?\s+(?:STREQUAL|MATCHES)\s+|[:>,])[^\s)]*[Cc]lang""")
# The rest of such an `if`, where its branch only stops the build.
_REFUSAL = re.compile(r"""["\s]*\)\s*(?i:message)\s*\(\s*FATAL_ERROR""")
_PLAIN_IF = re.compile(r"""\s*(?i:(?:else)?if)\s*\(\s*["${]*CMAKE_\Z""")
# The compiler, and not clang-format, clang-tidy or clangd.
_CLANG = re.compile(r"clang(?![-_]?(?:format|tidy)|d)")
_COMPILES_CU = re.compile(r"clang\+\+(?<!ccbin.clang\+\+)[-\d]*[ \t].*\.cu\b")


def clang_offsets(script: Script) -> list[int]:
    """List the places where a script may choose clang's CUDA mode."""
    offsets = offsets_of(_FLAGS, script)
    for match in _COMPUTED_ARCH.finditer(script.text):
        if _may_be_nvidia_arch(script, match.start()):
            offsets.append(match.start())
    for pattern in _COMPILER_SETTINGS:
        for match in pattern.finditer(script.text):
            if _may_be_clang(match[1], script):
                offsets.append(match.start())
    for match in _ID_TEST.finditer(script.text):
        is_plain_test = _PLAIN_IF.match(statement_at(script, match.start()).before)
        if not (is_plain_test and _REFUSAL.match(script.text, match.end())):
            offsets.append(match.start())
    for match in _COMPILES_CU.finditer(script.text):
        if not re.search("nvcc|hip", statement_at(script, match.start()).text, re.IGNORECASE):
            offsets.append(match.start())
    return offsets


def _may_be_nvidia_arch(script: Script, offset: int) -> bool:
    if not _ABOUT_HIP.search(script.text):
        return True
    # The script is for both vendors, or for AMD alone.
    if _ABOUT_HIP.search(statement_at(script, offset).text):
        return False
    return "sm_" in script.text and bool(_CLANG.search(script.text))


def _may_be_clang(value: str, script: Script) -> bool:
    """Tell whether the value that a script gives to the CUDA compiler may be clang."""
    if "nvcc" in value.lower():
        return False
    if "clang" in value.lower():
        return True
    is_computed = "$" in value or "{" in value
    return is_computed and ("CXX" in value or bool(_CLANG.search(script.text)))
