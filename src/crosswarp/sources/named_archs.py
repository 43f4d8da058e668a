"""Many builds compile for archs of their own choosing, besides those that the row asks for."""

import re
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache

from msgspec.structs import replace

from crosswarp.backends import Arch, facts
from crosswarp.matrix.model import Matrix, Variant
from crosswarp.sources.snapshot import is_input, project_files

_SCRIPTS = (
    "setup*.py",
    "*build*.py",
    "pyproject.toml",
    "CMake*",
    "*.cmake",
    "*[Mm]akefile*",
    "*.mk",
    "*.sh",
    "meson.build",
)
_NAMED = re.compile(r"(?:sm|compute)_(\d{2,3}[af]?)\b|\b(gfx\d[0-9a-f]{2,3})\b")
_LISTED = re.compile(
    r"(?:CUDA_ARCHITECTURES|CUDAARCHS|CUDA_ARCH_LIST)\W+((?:[\d.]+[af]?(?:-real|-virtual|\+PTX)?\W+)+)"
)


def archs_in(text: str) -> set[Arch]:
    words = [sm or gfx for sm, gfx in _NAMED.findall(text)]
    words += re.findall(r"\d[\d.]*[af]?", " ".join(_LISTED.findall(f"{text} ")))
    found = set()
    for word in words:
        with suppress(ValueError):
            found.add(Arch.parse(word))
    return found


def with_named_archs(matrix: Matrix) -> Matrix:
    """Each variant also gets the archs that its command, its variables or its build scripts name."""
    scripts = [
        name
        for name in project_files(matrix.root)
        if any(fnmatchcase(name.rpartition("/")[2], glob) for glob in _SCRIPTS)
    ]

    @cache
    def in_scripts(inputs: tuple[str, ...] | None) -> set[Arch]:
        paths = [path for name in scripts if is_input(name, inputs) and (path := matrix.root / name).is_file()]
        return archs_in(" ".join(path.read_text(encoding="latin-1") for path in paths))

    def widened(variant: Variant) -> Variant:
        if not variant.build or not variant.version:
            return variant
        settings = " ".join([variant.build.run, *(f"{name}={value}" for name, value in variant.env.items())])
        named = in_scripts(variant.build.inputs) | archs_in(settings)
        more = [arch for arch in facts.archs(variant.backend, variant.version) if arch in named]
        return replace(variant, archs=tuple(dict.fromkeys([*variant.archs, *more])))

    return replace(matrix, variants=tuple(map(widened, matrix.variants)))
