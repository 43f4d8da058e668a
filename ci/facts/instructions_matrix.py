"""Makes the patterns of PTX's matrix products, in the notation of instructions_probes.txt.

Each operand is a vector of registers, whose length follows from the shape and the type. More combinations are made than
exist, and ptxas sorts them out.
"""

import re
from collections.abc import Iterator
from itertools import product

_WARP = 32
_WARP_GROUP = 128
_FP8 = ("e4m3", "e5m2")
_NARROW_FLOATS = (*_FP8, "e3m2", "e2m3", "e2m1")
_LAYOUTS = ("row.col", "row.row", "col.row", "col.col")

# The types that can be multiplied with each other, the accumulator's types, and the optional modifiers.
_INPUTS = [
    (("f16",), ("f16", "f32"), ("",)),
    (("bf16",), ("f32",), ("",)),
    (("tf32",), ("f32",), ("",)),
    (("f64",), ("f64",), ("", ".rn", ".rz", ".rm", ".rp")),
    (_FP8, ("f16", "f32"), ("",)),
    (("s8", "u8"), ("s32",), ("", ".satfinite")),
    (("s4", "u4"), ("s32",), ("", ".satfinite")),
    (("b1",), ("s32",), (".xor.popc", ".and.popc")),
]

Line = tuple[str, str]
"""A label for a family of forms, of which ptxas must take at least one, and one form with its operands."""


def bits(ptx_type: str) -> int:
    """Give the size of a type, as it is packed in a register."""
    element, _, count = ptx_type.partition("x")
    if element == "e2m1":
        size = 4
    elif re.fullmatch(r"u?e\dm\d|s\df\d", element):  # the 6-bit types are padded
        size = 8
    else:
        size = int(element.lstrip("bsuft"))
    return size * int(count or 1)


def products() -> Iterator[Line]:
    yield from _mma()
    yield from _narrow_mma()
    yield from _wmma()
    yield from _wgmma()


def _vector(elements: int, size: int, threads: int = _WARP) -> str:
    """Write the operand that spreads a matrix over the registers of some threads. `size` is an element's, in bits."""
    if size == 64:
        return f"d*{max(elements // threads, 1)}"
    return f"r*{max(elements * size // (32 * threads), 1)}"


def _combinations() -> Iterator[tuple[str, str, str, str]]:
    """Yield the types of A, B and the accumulator, and an optional modifier."""
    for inputs, accumulators, options in _INPUTS:
        yield from product(inputs, inputs, accumulators, options)


def _operands(m: int, k: int, size: int, accumulator: str, variant: str) -> str:
    c = _vector(m * 8, bits(accumulator))
    b = _vector(k * 8, size)
    if variant:  # a sparse A has half the elements, and is followed by their positions
        return f"{c}, {_vector(m * k // 2, size)}, {b}, {c}, r, 0"
    return f"{c}, {_vector(m * k, size)}, {b}, {c}"


def _mma() -> Iterator[Line]:
    for a, b, c, option in _combinations():
        size = bits(a)
        # A row of A has 128, 256 or 512 bits, or up to 1024 for doubles.
        depths = [row // size for row in (128, 256, 512, 1024) if row < 1024 or size == 64]
        for variant, m, k in product(("", ".sp", ".sp::ordered_metadata"), (8, 16), depths):
            name = f"mma{variant}.sync.aligned.m{m}n8k{k}.row.col.{c}.{a}.{b}.{c}{option}"
            yield f"mma of {a}", f"{name} {_operands(m, k, size, c, variant)}"

    # Volta's shape: each quarter of a warp has a product of its own.
    registers = {"f16": "r*4", "f32": "r*8"}
    for layout, d, c in product(_LAYOUTS, registers, registers):
        name = f"mma.sync.aligned.m8n8k4.{layout}.{d}.f16.f16.{c}"
        yield "mma.m8n8k4", f"{name} {registers[d]}, r*2, r*2, {registers[c]}"


def _narrow_mma() -> Iterator[Line]:
    """Yield the products of 8, 6 and 4-bit floats that have a `.kind`, with and without block scaling."""
    scales = "r, {0, 0}, r, {0, 0}"
    for variant in ("", ".sp::ordered_metadata"):
        k = 64 if variant else 32
        start = f"mma{variant}.sync.aligned.m16n8k{k}.row.col"
        for a, b in product(_NARROW_FLOATS, _NARROW_FLOATS):
            for c in ("f16", "f32"):
                yield "mma.kind::f8f6f4", f"{start}.kind::f8f6f4.{c}.{a}.{b}.{c} {_operands(16, k, 8, c, variant)}"
            for vector in ("", ".scale_vec::1X"):
                name = f"{start}.kind::mxf8f6f4.block_scale{vector}.f32.{a}.{b}.f32.ue8m0"
                yield "mma.kind::mxf8f6f4", f"{name} {_operands(16, k, 8, 'f32', variant)}, {scales}"

        start = f"mma{variant}.sync.aligned.m16n8k{2 * k}.row.col"
        vectors = ("", ".scale_vec::2X", ".scale_vec::4X")
        for kind, vector, scale in product(("mxf4", "mxf4nvf4"), vectors, ("ue8m0", "ue4m3")):
            name = f"{start}.kind::{kind}.block_scale{vector}.f32.e2m1.e2m1.f32.{scale}"
            yield f"mma.kind::{kind}", f"{name} {_operands(16, 2 * k, 4, 'f32', variant)}, {scales}"


def _wmma() -> Iterator[Line]:
    three_shapes = [(16, 16, 16), (8, 32, 16), (32, 8, 16)]
    shapes = {16: three_shapes, 8: three_shapes, 32: [(16, 16, 8)], 64: [(8, 8, 4)], 4: [(8, 8, 32)], 1: [(8, 8, 128)]}
    for a, b, c, option in _combinations():
        if a != b or a in _FP8:
            continue
        for m, n, k in shapes[bits(a)]:
            shape = f"m{m}n{n}k{k}"
            vectors = {"a": _vector(m * k, bits(a)), "b": _vector(k * n, bits(a)), "c": _vector(m * n, bits(c))}
            types = f"{c}.{a}.{b}.{c}"
            if a == "f16":  # the oldest form: its inputs are not named, and take eight registers in any shape
                vectors.update(a="r*8", b="r*8")
                types = f"{c}.{c}"
            for layout in _LAYOUTS:
                operands = "{c}, {a}, {b}, {c}".format(**vectors)
                yield f"wmma.mma of {a}", f"wmma.mma.sync.aligned.{layout}.{shape}.{types}{option} {operands}"
            for layout in ("row", "col"):
                rest = f"sync.aligned.{layout}.{shape}"
                for matrix, element in (("a", a), ("b", b), ("c", c)):
                    yield f"wmma.load of {element}", f"wmma.load.{matrix}.{rest}.{element} {vectors[matrix]}, [d]"
                yield f"wmma.store of {c}", f"wmma.store.d.{rest}.{c} [d], {vectors['c']}"


def _wgmma() -> Iterator[Line]:
    for a, b, c, option in _combinations():
        # The other options are judged by the form without them, which keeps the data small.
        if a in ("f64", "s4", "u4") or option not in ("", ".and.popc"):
            continue
        immediates = ""
        if c != "s32":
            immediates += ", 1, 1"  # the signs of A and B
        if bits(a) == 16:
            immediates += ", 0, 0"  # whether they are transposed
        for variant, n in product(("", ".sp"), range(8, 257, 8)):
            k = (512 if variant else 256) // bits(a)
            positions = ", r, 0" if variant else ""
            name = f"wgmma.mma_async{variant}.sync.aligned.m64n{n}k{k}.{c}.{a}.{b}{option}"
            yield f"wgmma of {a}", f"{name} {_vector(64 * n, bits(c), _WARP_GROUP)}, d, d{positions}, p{immediates}"
    yield "wgmma.satfinite", "wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8.satfinite r*4, d, d, p"
