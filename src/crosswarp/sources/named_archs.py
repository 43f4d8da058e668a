"""Reads the GPU archs that build scripts name.

Many builds compile for archs of their own choosing, besides those that a row of matrix.yaml asks for. Two commands
need to know, and they err in opposite directions:

- `--since` must not skip a variant that compiles a changed line. It takes every arch that is mentioned at all.
- `init` should not narrow its rows without cause. It takes only the archs that the build hard-codes, or *fixes*.

So `set(CMAKE_CUDA_ARCHITECTURES 86)` counts for both, and `os.getenv("TORCH_CUDA_ARCH_LIST", "8.6")` only for
`--since`.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from crosswarp.backends import Arch, facts, gpu_backends
from crosswarp.matrix.model import Matrix, Variant
from crosswarp.sources.files import project_files
from crosswarp.sources.inputs import is_input
from crosswarp.sources.script_names import ScriptKind, script_kind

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
# Other ways to mention a CUDA arch. These may be only a default or a comparison, so they don't count as hard-coded.
_MENTION_PATTERNS = (
    # Within a longer name: `kernels_compute_90a`
    re.compile(r"compute_(\d{2,3}[af]?)\b"),
    # After a variable, in any language: `TORCH_CUDA_ARCH_LIST="8.0 9.0+PTX"`
    re.compile(
        r"""(?:CUDA_ARCHITECTURES|CUDAARCHS|CUDA_ARCH_LIST) \W+
            ( (?: [\d.]+[af]? (?:-real|-virtual|\+PTX)? (?:\W+|\Z) )+ )""",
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
# Tests, CI workflows and matrix.yaml itself name many archs that no single build compiles for.
_KINDS_NOT_READ = (None, ScriptKind.PYTHON, ScriptKind.SETTINGS)


def fixed_archs_in(text: str) -> set[Arch]:
    """Find the archs that a script compiles for whatever the user asks for. `text` must have no comments."""
    return _archs_matching(_CMAKE_DEFAULT.sub("", text), _HARD_CODED_PATTERNS)


def archs_in(text: str) -> set[Arch]:
    """Find every arch that a text mentions."""
    found = _archs_matching(text, _HARD_CODED_PATTERNS + _MENTION_PATTERNS)
    for backend in gpu_backends():
        if backend.arch_prefix:
            # An arch by its own name, anywhere: `sm_90a`, `gfx942`.
            names = re.findall(rf"{re.escape(backend.arch_prefix)}\d[0-9a-z]*", text)
            found |= _parse_archs(names)
    return found


def _archs_matching(text: str, patterns: Iterable[re.Pattern[str]]) -> set[Arch]:
    found: set[Arch] = set()
    for pattern in patterns:
        for listed in pattern.findall(text):
            found |= _parse_archs(_LIST_ITEM.findall(listed))
    return found


def _parse_archs(words: Iterable[str]) -> set[Arch]:
    """Parse those of the words that are archs."""
    archs = set()
    for word in words:
        with suppress(ValueError):
            archs.add(Arch.parse(word))
    return archs


def with_named_archs(matrix: Matrix) -> Matrix:
    """Add to each variant the archs that its build command, its variables or its build's scripts mention."""
    archs_by_script = _archs_by_script(matrix.root)
    variants = tuple(_with_archs_added(variant, archs_by_script) for variant in matrix.variants)
    return replace(matrix, variants=variants)


def _archs_by_script(root: Path) -> dict[str, set[Arch]]:
    """Map each build script that mentions an arch to its archs."""
    archs_by_script = {}
    for name in project_files(root):
        if script_kind(name) in _KINDS_NOT_READ or not (root / name).is_file():
            continue
        archs = archs_in((root / name).read_text(encoding="latin-1"))
        if archs:
            archs_by_script[name] = archs
    return archs_by_script


def _with_archs_added(variant: Variant, archs_by_script: dict[str, set[Arch]]) -> Variant:
    if not variant.build or not variant.version:
        return variant  # it builds nothing, or has no toolkit version whose archs we could look up
    assignments = [f"{name}={value}" for name, value in variant.env.items()]
    named = archs_in(" ".join([variant.build.run, *assignments]))
    for script, script_archs in archs_by_script.items():
        if is_input(script, variant.build.inputs):
            named |= script_archs

    archs = list(variant.archs)
    for arch in facts.archs(variant.backend, variant.version):  # only what this toolkit can compile
        if arch in named and arch not in archs:
            archs.append(arch)
    return replace(variant, archs=tuple(archs))
