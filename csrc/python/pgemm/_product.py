"""Runs a product. Whatever can be decided from shapes, strides and dtypes is decided once and cached."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from pgemm._choice import Plan, choose
from pgemm._core import run
from pgemm._info import CPU
from pgemm._layout import Copies, View, contiguous_strides, lay_out, output_shape
from pgemm._options import Activation, Precision, Provider, default_precision
from pgemm._tensors import FP8, WIDE, code_of, current_gpu, empty_on_cpu, empty_on_gpu, gpu_stream, index_of

Signature = tuple[Sequence[int], Sequence[int], torch.dtype, torch.device]  # shape, strides, dtype, device


@dataclass(frozen=True, slots=True)
class Call:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: int
    plan: Plan | None = None  # None if the output is empty, or an operand must be copied first
    copies: Copies | None = None


@lru_cache(maxsize=4096)
def _prepare(
    a: Signature,
    b: Signature,
    bias: Signature | None,
    misalignment: int,
    scaled_to: torch.dtype | None,
    activation: str | None,
    precision: str | None,
    provider: str,
) -> Call:
    gelu = activation is not None and Activation(activation) is Activation.GELU
    precision, provider = Precision(Precision.FLOAT32 if precision is None else precision), Provider(provider)
    (a_shape, a_strides, a_dtype, device), (b_shape, b_strides, b_dtype, b_device) = a, b
    scaled, dtype = scaled_to is not None, scaled_to or a_dtype
    first = View(a_shape, a_strides, code_of(a_dtype, FP8 if scaled else WIDE, "a's dtype"))
    second = View(b_shape, b_strides, code_of(b_dtype, FP8 if scaled else (a_dtype,), "b's dtype"))
    out, shape = code_of(dtype, WIDE, "out_dtype"), output_shape(a_shape, b_shape)
    if b_device != device:
        raise ValueError(f"a is on {device}, but b is on {b_device}")
    if bias is not None and (bias[0], *bias[2:]) != (shape[-1:], dtype, device):
        found = f"{bias[2]} of shape {tuple(bias[0])} on {bias[3]}"
        raise ValueError(f"the bias must be {dtype} of shape {shape[-1:]} on {device}, not {found}")

    output = shape, contiguous_strides(shape), dtype, index_of(device)
    if 0 in shape:
        return Call(*output)
    problem = lay_out(first, second, out, k_inner=scaled)
    if isinstance(problem, Copies):
        return Call(*output, copies=problem)
    alignment = misalignment & -misalignment or 16
    problem = problem._replace(bias=bias is not None, gelu=gelu, scaled=scaled, alignment=alignment)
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
    if a.is_cuda and a.get_device() != current_gpu():
        with torch.cuda.device(a.device):
            return multiply(a, b, bias, activation, precision, provider, scaled_to, scale_a, scale_b, plan_only)
    a_at, b_at, bias_at, dtype, bias_signature = a.data_ptr(), b.data_ptr(), 0, a.dtype, None
    if precision is None and dtype is torch.float32:
        precision = default_precision()
    if bias is not None:
        bias = bias.contiguous()
        bias_at, bias_signature = bias.data_ptr(), (bias.shape, (), bias.dtype, bias.device)
    call = _prepare(
        (a.shape, a.stride(), dtype, a.device),
        (b.shape, b.stride(), b.dtype, b.device),
        bias_signature,
        (a_at | b_at | bias_at) & 15,
        scaled_to,
        activation,
        precision,
        provider,
    )
    if call.copies is not None:
        a = _copy(a, call.shape[:-2]) if call.copies.a else a
        b = _copy(b.mT, call.shape[:-2]).mT if call.copies.b else b
        return multiply(a, b, bias, activation, precision, provider, scaled_to, scale_a, scale_b, plan_only)
    plan, device = call.plan, call.device
    if plan_only:
        return plan

    empty, stream = (empty_on_cpu, 0) if device == CPU else (empty_on_gpu, gpu_stream(device))
    out = empty(call.shape, call.strides, call.dtype)
    if plan is not None:
        # From torch's allocator, which knows about streams and graph capture.
        workspace = empty((plan.workspace,), (1,), torch.uint8) if plan.workspace else None
        workspace_at = 0 if workspace is None else workspace.data_ptr()
        run(plan.handle, a_at, b_at, out.data_ptr(), bias_at, scale_a, scale_b, workspace_at, stream)
    return out
