"""What gemm.py times. Each case makes its inputs on a device, and gives pgemm's call beside torch's."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pgemm
import torch
from torch.nn.functional import gelu, linear

BF16, FP16, FP32 = torch.bfloat16, torch.float16, torch.float32


class Pair(NamedTuple):
    pgemm: Callable[[], object]
    torch: Callable[[], object]
    note: Callable[[dict[str, float]], str] = lambda _medians: ""


def product(dtype: torch.dtype, m: int, n: int, k: int, device: str, batch: tuple[int, ...] = ()) -> Pair:
    a, b = torch.randn(*batch, m, k, dtype=dtype, device=device), torch.randn(*batch, k, n, dtype=dtype, device=device)
    return Pair(lambda: pgemm.matmul(a, b), lambda: torch.matmul(a, b))


def tf32(size: int, device: str) -> Pair:
    a, b = torch.randn(2, size, size, device=device)

    def theirs() -> None:
        torch.set_float32_matmul_precision("high")
        torch.matmul(a, b)
        torch.set_float32_matmul_precision("highest")

    return Pair(lambda: pgemm.matmul(a, b, precision="tf32"), theirs)


def layer(dtype: torch.dtype, m: int, n: int, k: int, device: str) -> Pair:
    x, w, bias = (torch.randn(shape, dtype=dtype, device=device) for shape in [(m, k), (n, k), (n,)])
    b = w.div_(k**0.5).T
    return Pair(lambda: pgemm.matmul(x, b, bias, activation="gelu"), lambda: gelu(linear(x, w, bias)))


def fp8(size: int, device: str) -> Pair:
    a, scale_a = pgemm.quantize(torch.randn(size, size, device=device))
    b, scale_b = (part.T for part in pgemm.quantize(torch.randn(size, size, device=device)))
    return Pair(
        lambda: pgemm.scaled_matmul(a, b, scale_a, scale_b),
        lambda: torch._scaled_mm(a, b, scale_a, scale_b, out_dtype=BF16),
    )


def _decades(like: torch.Tensor, count: int) -> torch.Tensor:
    return 10 ** ((torch.rand_like(like) - 0.5) * count)


INPUTS = {
    "normal": lambda a, b: (a, b),
    "uniform": lambda a, b: (torch.rand_like(a), torch.rand_like(b)),
    "wide": lambda a, b: (a * _decades(a, 12), b * _decades(b, 12)),
    "wider": lambda a, b: (a * _decades(a, 30), b * _decades(b, 30)),
    "wide-rows": lambda a, b: (a * _decades(a[:, :1], 30), b * _decades(b[:1], 30)),
    "lognormal": lambda a, b: (a * (4 * torch.randn_like(a)).exp(), b * (4 * torch.randn_like(b)).exp()),
    "opposed": lambda a, b: (a * (scale := _decades(a[:1], 30)), b / scale.T),  # the worst case: all is done twice
}


def split(kind: str, m: int, n: int, k: int, device: str) -> Pair:
    a, b = INPUTS[kind](torch.randn(m, k, device=device), torch.randn(k, n, device=device))
    calls = lambda: pgemm.matmul(a, b, precision="split"), lambda: torch.matmul(a, b)

    def errors(_medians: dict[str, float]) -> str:
        exact = a.double() @ b.double()
        return "error {:.1e} against {:.1e}".format(*((call() - exact).norm() / exact.norm() for call in calls))

    return Pair(*calls, errors)


def quantize(dtype: torch.dtype, rows: int, length: int, device: str) -> Pair:
    """Beside a copy of the same tensor, which is the most that memory gives."""
    x = torch.randn(rows, length, dtype=dtype, device=device)
    target, moved = torch.empty_like(x), (dtype.itemsize + 1 + 4 / length) / (2 * dtype.itemsize)

    def share(medians: dict[str, float]) -> str:
        return f"{moved * medians['torch'] / medians['pgemm']:.0%} of copy bandwidth" if len(medians) == 2 else ""

    return Pair(lambda: pgemm.quantize(x), lambda: target.copy_(x), share)


def _shapes(label: str, case: Callable[..., Pair], first: object, *shapes: tuple[int, ...]) -> dict[str, Callable]:
    return {f"{label}-{'x'.join(map(str, shape))}": partial(case, first, *shape) for shape in shapes}


CPU = {
    "bf16-8": partial(product, BF16, 8, 8, 8),  # mostly the cost of the call
    "float32-128": partial(product, FP32, 128, 128, 128),
    "bias-gelu-64": partial(layer, FP32, 64, 64, 64),
}
QUICK = {
    "bf16-512": partial(product, BF16, 512, 512, 512),
    "bias-gelu-512": partial(layer, BF16, 512, 512, 512),
    "bf16-4096": partial(product, BF16, 4096, 4096, 4096),
    "split-normal-4096": partial(split, "normal", 4096, 4096, 4096),
    "quantize-bf16-16384x8192": partial(quantize, BF16, 16384, 8192),
}
FULL = {
    **{f"split-{kind}-{size}": partial(split, kind, size, size, size) for size in (4096, 8192) for kind in INPUTS},
    **{f"{name}-{size}": partial(product, dtype, size, size, size)
       for name, dtype in [("bf16", BF16), ("fp16", FP16), ("float32", FP32)] for size in (4096, 8192)},
    **{f"{case.__name__}-{size}": partial(case, size) for case in (tf32, fp8) for size in (4096, 8192)},
    "bias-gelu-4096": partial(layer, BF16, 4096, 4096, 4096),
}  # fmt: skip
# No kernel or threshold was tuned on these. Keep it so.
UNTUNED = {
    **_shapes(
        "bf16", product, BF16, (200, 328, 456), (48, 3072, 768), (777, 555, 333), (1536, 1280, 896), (6000, 5000, 3000)
    ),
    "bf16-12x197x64x200": partial(product, BF16, 197, 64, 200, batch=(12,)),
    **_shapes("bias-gelu", layer, FP16, (384, 640, 320), (3000, 3072, 768)),
    **_shapes("split", split, "normal", (1500, 1100, 1300), (5001, 3003, 7007), (16384, 1024, 2048)),
    **_shapes("quantize-bf16", quantize, BF16, (700_000, 200), (40000, 3333), (11000, 14336), (3000, 50257)),
    **_shapes("quantize-float32", quantize, FP32, (20000, 3584)),
}
FULL |= {f"untuned-{name}": case for name, case in UNTUNED.items()}
