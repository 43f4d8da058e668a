"""Products of torch tensors."""

from functools import lru_cache

import torch
from torch import Tensor

from pgemm import _core
from pgemm._choice import Choice, Plan, choose
from pgemm._info import CPU
from pgemm._options import Precision, Provider, default_precision
from pgemm._problem import Operand, Problem

_CODES = {torch.float32: 0, torch.float16: 1, torch.bfloat16: 2}


@lru_cache(maxsize=1024)
def _choose(problem: Problem, device: int, precision: Precision, provider: Provider) -> Plan:
    return choose(problem, device, Precision(precision), Provider(provider))


def _plan(a: Tensor, b: Tensor, precision: Precision | None, provider: Provider) -> Plan:
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0] or 0 in (*a.shape, *b.shape):
        raise ValueError(f"can't multiply shapes {tuple(a.shape)} and {tuple(b.shape)}")
    if a.dtype != b.dtype or a.dtype not in _CODES:
        raise TypeError(f"a and b must both be float32, float16 or bfloat16, not {a.dtype} and {b.dtype}")
    if a.device != b.device or a.device.type not in {"cpu", "cuda"}:
        raise ValueError(f"a and b must be on the CPU or on one GPU, not on {a.device} and {b.device}")
    code, addresses = _CODES[a.dtype], a.data_ptr() | b.data_ptr() | 16
    operands = Operand(code, 0, *a.stride()), Operand(code, 0, *b.mT.stride())
    problem = Problem(1, a.shape[0], b.shape[1], a.shape[1], *operands, code, alignment=addresses & -addresses)
    return _choose(problem, a.get_device(), precision or default_precision(), provider)


def explain(a: Tensor, b: Tensor, *, precision: Precision | None = None, provider: Provider = Provider.AUTO) -> Choice:
    """The kernel and the precision that `matmul` uses for these arguments."""
    return _plan(a, b, precision, provider).choice


def matmul(a: Tensor, b: Tensor, *, precision: Precision | None = None, provider: Provider = Provider.AUTO) -> Tensor:
    """a @ b, summed in float32."""
    plan, device = _plan(a, b, precision, provider), a.get_device()
    out, workspace = a.new_empty(a.shape[0], b.shape[1]), a.new_empty(plan.workspace, dtype=torch.uint8)
    stream = 0 if device == CPU else torch.cuda.current_stream(device).cuda_stream
    _core.run(plan.handle, a.data_ptr(), b.data_ptr(), out.data_ptr(), 0, 0, 0, workspace.data_ptr(), stream)
    return out
