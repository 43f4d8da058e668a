"""Reads the GPU archs that a build script hard-codes, or *fixes*.

`set(CMAKE_CUDA_ARCHITECTURES 86)` fixes an arch. `os.getenv("TORCH_CUDA_ARCH_LIST", "8.6")` only has a default.
"""

import re
from contextlib import suppress

from crosswarp.backends import Arch

# The ways to hard-code an arch. In each pattern, the group holds one arch or a list of them.
_HARD_CODED_PATTERNS = (
    # nvcc's flags: `-gencode=arch=compute_80,code=sm_80`
    re.compile(r"\b(?:compute_|sm_)([0-9]{2,3}[af]?)\b"),
    # hipcc's flags: `--offload-arch=gfx942`
    re.compile(r"(?:offload-arch|amdgpu-target)=(gfx\w+)"),
    # CMake's variables and properties: `set(CMAKE_CUDA_ARCHITECTURES "80-real;90a")`. Not after `-D`, which
    # passes a value on CMake's command line.
    re.compile(
        r"""(?<!-D)(?:CUDA|HIP)_ARCHITECTURES \s+ "?
            ( (?: (?:[0-9]{2,3}[af]?|gfx\w+) (?:-real|-virtual)? [;\ ]* )+ )""",
        re.VERBOSE,
    ),
)
# One arch in such a list: `gfx90a`, `90a` or `8.6`.
_LIST_ITEM = re.compile(r"gfx\w+|\d[\d.]*[af]?")
# A CMake default, which the user's own setting replaces.
_CMAKE_DEFAULT = re.compile(
    r"""NOT \s+ (?:DEFINED\s+)? CMAKE_\w+_ARCHITECTURES \s* \) [^)]*  # if(NOT DEFINED ...) and the command after it
      | _ARCHITECTURES [^()]{0,200} CACHE                            # set(CMAKE_CUDA_ARCHITECTURES 80 CACHE ...)""",
    re.VERBOSE,
)


def fixed_archs_in(text: str) -> set[Arch]:
    """Find the archs that a script compiles for whatever the user asks for. `text` must have no comments."""
    text = _CMAKE_DEFAULT.sub("", text)
    archs = set()
    for pattern in _HARD_CODED_PATTERNS:
        for word in _LIST_ITEM.findall(" ".join(pattern.findall(text))):
            with suppress(ValueError):
                archs.add(Arch.parse(word))
    return archs
