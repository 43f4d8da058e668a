"""Runs a product. Whatever can be decided from shapes, strides and dtypes is decided once and cached."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, float32

from pgemm._choice import Plan, choose
from pgemm._core import describe, run
from pgemm._info import CPU, build_info
from pgemm._layout import Copies, View, contiguous_strides, lay_out, output_shape
from pgemm._options import Activation, Precision, Provider, UnsupportedError, default_precision
from pgemm._tensors import FP8, WIDE, code_of, current_gpu, empty_on_cpu, empty_on_gpu, gpu_stream, index_of

MAX_CALLS = 4096
_EXCHANGE = getattr(Tensor, "__dlpack_c_exchange_api__", None)  # older versions of torch lack it


@dataclass(frozen=True, slots=True)
class Call:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: int
    plan: Plan | None = None  # None if the output is empty, or an operand must be copied first
    copies: Copies | None = None


_calls: dict[tuple[object, ...], Call] = {}


def _describe_slowly(*tensors: Tensor | None) -> tuple[object, int, int, int]:
    """What _core.describe gives, through torch's attributes."""
    a, b, bias = (0 if tensor is None else tensor.data_ptr() for tensor in tensors)
    layouts = [(t.shape, t.stride(), t.dtype, t.device) for t in tensors if t is not None]
    return ((a | b | bias) % 16, *layouts), a, b, bias


def _refuse_planning_in_capture() -> None:
    """AMD's libraries create a handle and load code as they plan, and either can break or hang a graph capture."""
    if build_info().backend == "rocm" and torch.cuda.is_current_stream_capturing():
        raise UnsupportedError("on ROCm, make the same call once before the graph capture, or pass provider='own'")


def _prepare(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    activation: str | None,
    precision: str | None,
    provider: str,
    scaled_to: torch.dtype | None,
    addresses: int,
) -> Call:
    gelu = activation is not None and Activation(activation) is Activation.GELU
    precision, provider = Precision(Precision.FLOAT32 if precision is None else precision), Provider(provider)
    scaled, dtype, device = scaled_to is not None, scaled_to or a.dtype, a.device
    first = View(a.shape, a.stride(), code_of(a.dtype, FP8 if scaled else WIDE, "a's dtype"))
    second = View(b.shape, b.stride(), code_of(b.dtype, FP8 if scaled else (a.dtype,), "b's dtype"))
    out, shape = code_of(dtype, WIDE, "out_dtype"), output_shape(a.shape, b.shape)
    if b.device != device:
        raise ValueError(f"a is on {device}, but b is on {b.device}")
    if bias is not None and (bias.shape, bias.dtype, bias.device) != (shape[-1:], dtype, device):
        found = f"{bias.dtype} of shape {tuple(bias.shape)} on {bias.device}"
        raise ValueError(f"the bias must be {dtype} of shape {shape[-1:]} on {device}, not {found}")

    output = shape, contiguous_strides(shape), dtype, index_of(device)
    if 0 in shape:
        return Call(*output)
    problem = lay_out(first, second, out, k_inner=scaled)
    if isinstance(problem, Copies):
        return Call(*output, copies=problem)
    alignment = math.gcd(addresses, 16)
    problem = problem._replace(bias=bias is not None, gelu=gelu, scaled=scaled, alignment=alignment)
    with torch.cuda.device(index_of(device)) if a.is_cuda else nullcontext():
        if a.is_cuda and provider is not Provider.OWN:
            _refuse_planning_in_capture()
        return Call(*output, plan=choose(problem, index_of(device), precision, provider))


def _copy(operand: Tensor, batch: Sequence[int]) -> Tensor:
    return (operand.expand(*batch, -1, -1) if operand.ndim > 2 else operand).clone(
        memory_format=torch.contiguous_format
    )


def multiply(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    activation: str | None,
    precision: str | None,
    provider: str,
    scaled_to: torch.dtype | None = None,
    scale_a: int = 0,
    scale_b: int = 0,
    plan_only: bool = False,
) -> Tensor | Plan | None:
    """The hot path: one function, since at these sizes each further call shows. The scales are aligned addresses."""
    if precision is None and a.dtype is float32:
        precision = default_precision()
    if bias is not None:
        bias = bias.contiguous()
    layouts, a_at, b_at, bias_at = describe(_EXCHANGE, a, b, bias) or _describe_slowly(a, b, bias)
    key = layouts, activation, precision, provider, scaled_to
    call = _calls.get(key)
    if call is None:
        if len(_calls) >= MAX_CALLS:
            _calls.clear()
        call = _calls[key] = _prepare(a, b, bias, activation, precision, provider, scaled_to, a_at | b_at | bias_at)
    if call.copies is not None:
        a = _copy(a, call.shape[:-2]) if call.copies.a else a
        b = _copy(b.mT, call.shape[:-2]).mT if call.copies.b else b
        return multiply(a, b, bias, activation, precision, provider, scaled_to, scale_a, scale_b, plan_only)
    plan, device = call.plan, call.device
    if plan_only:
        return plan
    if device != CPU and device != current_gpu():
        with torch.cuda.device(device):
            return multiply(a, b, bias, activation, precision, provider, scaled_to, scale_a, scale_b)

    empty, stream = (empty_on_cpu, 0) if device == CPU else (empty_on_gpu, gpu_stream(device))
    out = empty(call.shape, call.strides, call.dtype)
    if plan is not None:
        # From torch's allocator, which knows about streams and graph capture.
        workspace = empty((plan.workspace,), (1,), torch.uint8) if plan.workspace else None
        workspace_at = 0 if workspace is None else workspace.data_ptr()
        run(plan.handle, a_at, b_at, out.data_ptr(), bias_at, scale_a, scale_b, workspace_at, stream)
    return out
