"""`--support`, `--hipify` and `--define`: each replaces one key of matrix.yaml."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from crosswarp.backends import BACKENDS, Backend
from crosswarp.backends.archs import ArchRange, split_archs
from crosswarp.errors import UsageError
from crosswarp.matrix import values
from crosswarp.matrix.model import Matrix, Support
from crosswarp.matrix.validation import outside
from crosswarp.versions import ANY, Range

_OFF = ("false", "none", "no")


def override(
    matrix: Matrix, *, support: Sequence[str] = (), hipify: str | None = None, defines: Sequence[str] = ()
) -> Matrix:
    """Variants that the new support excludes are dropped."""
    supported = matrix.support
    replaced: dict[Backend, tuple[str, ...]] = {}
    try:
        for spec in support:
            flag = f"--support {spec}"
            supported = _narrow(supported, spec)
        for spec in defines:
            flag = f"--define {spec}"
            name, _, macro = spec.partition("=")
            if name not in BACKENDS:
                raise ValueError("write it like rocm=USE_ROCM")
            replaced[BACKENDS[name]] = (*replaced.get(BACKENDS[name], ()), values.define(macro))
        flag = "--hipify"
        mode = values.hipify(hipify) if hipify else matrix.hipify
    except ValueError as error:
        raise UsageError(f"{flag}: {error}") from None
    variants = []
    for variant in matrix.variants:
        archs = tuple(filter(supported.has_arch, variant.archs))
        if (archs or not variant.archs) and not any(outside(narrowed := replace(variant, archs=archs), supported)):
            variants.append(narrowed)
    return replace(matrix, support=supported, hipify=mode, defines=matrix.defines | replaced, variants=tuple(variants))


def _narrow(support: Support, spec: str) -> Support:
    match = re.fullmatch(r"\s*((?i:cuda|rocm|torch|archs|cpu)(?![A-Za-z_])|[A-Z_][A-Z0-9_]*)\s*(?:=(?!=))?(.+)", spec)
    if not match:
        raise ValueError("write it like 'cuda>=12.0', 'rocm=none' or 'archs=sm_80+,gfx942', in quotes")
    key, text = match[1], match[2].strip()
    match key.lower():
        case "archs":
            return replace(support, archs=tuple(map(ArchRange.parse, split_archs(text))))
        case "cpu" if text.lower() in (*_OFF, "true"):
            return support.with_toolkit(BACKENDS["cpu"], ANY if text.lower() == "true" else None)
        case "cpu":
            raise ValueError("write cpu=true or cpu=false")
        case "cuda" | "rocm" as name if text.lower() in _OFF:
            return support.with_toolkit(BACKENDS[name], None)
        case "cuda" | "rocm" as name:
            return support.with_toolkit(BACKENDS[name], Range.parse(text))
        case "torch":
            return replace(support, torch=Range.parse(text))
    return replace(support, macros={**support.macros, key: Range.parse(text)})
