"""Applies `--support`, `--hipify` and `--define`, each of which replaces one key of matrix.yaml."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from crosswarp.backends import BACKENDS, Backend
from crosswarp.backends.archs import ArchRange, split_archs
from crosswarp.errors import UsageError
from crosswarp.matrix import values
from crosswarp.matrix.model import Matrix, Support, Variant
from crosswarp.matrix.validation import outside_support
from crosswarp.versions import ANY, Range

# The values that mean "this backend isn't supported", as in `--support rocm=none`.
_UNSUPPORTED_SPELLINGS = ("false", "none", "no")
# A regex template for the value of `--support`: `cuda>=12.0`, `rocm=none` or `CUBLAS_VERSION>=111100`.
_SUPPORT_OPTION = r"""
    \s* (?P<key>
        (?i:{known_keys}) (?![A-Za-z_])   # a key of `support`, in any case
        | [A-Z_][A-Z0-9_]*                # or a macro
    )
    \s* (?: =(?!=) )?                     # a lone `=` only separates, while `==` is part of a range
    (?P<value>.+)
"""


def override(
    matrix: Matrix, *, support: Sequence[str] = (), hipify: str | None = None, defines: Sequence[str] = ()
) -> Matrix:
    """Return the matrix with these options applied, and without the variants that the new support excludes."""
    new_support = matrix.support
    for text in support:
        with _reporting_errors_for(f"--support {text}"):
            new_support = _apply_support_option(new_support, text)

    new_defines = matrix.defines | _read_defines(defines)

    new_hipify = matrix.hipify
    if hipify:
        with _reporting_errors_for("--hipify"):
            new_hipify = values.hipify(hipify)

    variants = _supported_variants(matrix.variants, new_support)
    return replace(matrix, support=new_support, hipify=new_hipify, defines=new_defines, variants=variants)


@contextmanager
def _reporting_errors_for(option: str) -> Iterator[None]:
    """Turn a parser's ValueError into an error that names the option."""
    try:
        yield
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None


def _apply_support_option(support: Support, text: str) -> Support:
    """Replace the key of `support` that one `--support` option names."""
    known_keys = "|".join([*BACKENDS, "torch", "archs"])
    match = re.fullmatch(_SUPPORT_OPTION.format(known_keys=known_keys), text, re.VERBOSE)
    if not match:
        raise ValueError("write it like 'cuda>=12.0', 'rocm=none' or 'archs=sm_80+,gfx942', in quotes")
    key = match["key"].lower()
    value = match["value"].strip()
    if key in BACKENDS:
        return support.with_toolkit(BACKENDS[key], _read_versions(BACKENDS[key], value))
    if key == "archs":
        return replace(support, archs=tuple(map(ArchRange.parse, split_archs(value))))
    if key == "torch":
        return replace(support, torch=Range.parse(value))
    # Any other key is a macro, whose name keeps its case.
    return replace(support, macros={**support.macros, match["key"]: Range.parse(value)})


def _read_versions(backend: Backend, text: str) -> Range | None:
    """Read which versions of a backend are supported. None means that the backend isn't supported at all."""
    if text.lower() in _UNSUPPORTED_SPELLINGS:
        return None
    if backend.is_gpu:
        return Range.parse(text)
    if text.lower() != "true":
        raise ValueError(f"write {backend}=true or {backend}=false")
    return ANY


def _read_defines(options: Sequence[str]) -> dict[Backend, tuple[str, ...]]:
    """Group options such as `rocm=USE_ROCM` by backend."""
    defines: dict[Backend, tuple[str, ...]] = {}
    for text in options:
        with _reporting_errors_for(f"--define {text}"):
            name, _, macro = text.partition("=")
            if name not in BACKENDS:
                raise ValueError("write it like rocm=USE_ROCM")
            backend = BACKENDS[name]
            earlier = defines.get(backend, ())
            defines[backend] = (*earlier, values.define(macro))
    return defines


def _supported_variants(variants: Sequence[Variant], support: Support) -> tuple[Variant, ...]:
    """Keep the variants that lie inside `support`, each with only its supported archs."""
    kept = []
    for variant in variants:
        archs = tuple(arch for arch in variant.archs if support.has_arch(arch))
        if variant.archs and not archs:  # none of its archs is supported; a CPU variant has none to begin with
            continue
        narrowed = replace(variant, archs=archs)
        if not outside_support(narrowed, support):
            kept.append(narrowed)
    return tuple(kept)
