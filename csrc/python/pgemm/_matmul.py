"""Products of torch tensors, and the custom ops through which torch compiles and differentiates them."""

import math
from enum import Enum
from typing import Any

import torch
from torch import Tensor

from pgemm import _checkpoint, _scope  # noqa: F401 (importing _checkpoint installs it)
from pgemm._choice import Choice
from pgemm._layout import output_shape
from pgemm._ops import define_op
from pgemm._options import Activation, Precision, Provider
from pgemm._product import multiply
from pgemm._tensors import packed, watched


def matmul(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    *,
    activation: Activation | str | None = None,
    precision: Precision | str | None = None,
    provider: Provider | str = Provider.AUTO,
) -> Tensor:
    """activation(a @ b + bias), summed in float32. Leading dimensions broadcast as in torch.matmul."""
    if not (watched(a, b) if bias is None else watched(a, b, bias)):
        return multiply(a, b, bias, activation, precision, provider)
    # The op must carry the precision: its backward pass, or a replay of its graph, runs outside the caller's scope.
    if precision is None and a.dtype is torch.float32:
        precision = _scope.precision
    return _matmul_op(a, b, bias, _text(activation), _text(precision), _text(provider))


def scaled_matmul(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None = None,
    *,
    activation: Activation | str | None = None,
    out_dtype: torch.dtype = torch.bfloat16,
    provider: Provider | str = Provider.AUTO,
) -> Tensor:
    """activation((a * scale_a) @ (b * scale_b) + bias) for FP8, with a float32 scale per row of a and column of b."""
    if watched(a, b, scale_a, scale_b, a if bias is None else bias):
        return _scaled_op(a, b, scale_a, scale_b, bias, _text(activation), out_dtype, _text(provider))
    return _scaled(a, b, scale_a, scale_b, bias, activation, out_dtype, provider)


def explain(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    *,
    activation: Activation | str | None = None,
    precision: Precision | str | None = None,
    provider: Provider | str = Provider.AUTO,
    out_dtype: torch.dtype = torch.bfloat16,
) -> Choice | None:
    """The kernel and precision that `matmul`, or for FP8 `scaled_matmul`, would use. None if the output is empty."""
    watched(a, b, a if bias is None else bias)  # for its check of their type
    scaled_to = out_dtype if a.dtype.itemsize == 1 else None
    plan = multiply(a, b, bias, activation, precision, provider, scaled_to, plan_only=True)
    return plan and plan.choice


def _text(option: str | None) -> str | None:
    return option.value if isinstance(option, Enum) else option


def _spread(scale: Tensor, shape: tuple[int, ...], device: torch.device, name: str) -> Tensor:
    if scale.dtype != torch.float32 or scale.device != device:
        raise TypeError(f"{name} must be float32 on {device}, not {scale.dtype} on {scale.device}")
    if scale.shape == shape:
        return packed(scale)
    try:
        return packed(scale.expand(shape))
    except RuntimeError:
        raise ValueError(f"{name} must broadcast to {shape}; its shape is {tuple(scale.shape)}") from None


def _scaled(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    bias: Tensor | None,
    activation: str | None,
    out_dtype: torch.dtype,
    provider: str,
) -> Tensor:
    *batch, m, n = output_shape(a.shape, b.shape)
    scale_a = _spread(scale_a, (*batch, m, 1), a.device, "scale_a")
    scale_b = _spread(scale_b, (*batch, 1, n), a.device, "scale_b")
    return multiply(a, b, bias, activation, None, provider, out_dtype, scale_a.data_ptr(), scale_b.data_ptr())


_scaled_op = define_op("scaled_matmul", _scaled)


@_scaled_op.register_fake
def _(
    a: Tensor, b: Tensor, scale_a: Any, scale_b: Any, bias: Any, activation: Any, out_dtype: Any, provider: Any
) -> Tensor:
    return a.new_empty(output_shape(a.shape, b.shape), dtype=out_dtype)


def _matmul(
    a: Tensor, b: Tensor, bias: Tensor | None, activation: str | None, precision: str | None, provider: str
) -> Tensor:
    return multiply(a, b, bias, activation, precision, provider)


_matmul_op = define_op("matmul", _matmul)


@_matmul_op.register_fake
def _(a: Tensor, b: Tensor, *_rest: Any) -> Tensor:
    return a.new_empty(output_shape(a.shape, b.shape))


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])
    ctx.activation, *ctx.options = inputs[3:]


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    (a, b, bias), needed = ctx.saved_tensors, ctx.needs_input_grad
    if ctx.activation is not None:  # the fused forward pass never stored the activation's input
        grad = torch.ops.aten.gelu_backward(grad, _matmul_op(a, b, bias, None, *ctx.options))
    of_bias = grad.sum_to_size(bias.shape) if bias is not None and needed[2] else None
    of_a = _matmul_op(grad, b.mT, None, None, *ctx.options).sum_to_size(a.shape) if needed[0] else None
    if b.ndim == 2:  # one product over all rows, not one for each batch and then a sum
        rows = math.prod(a.shape[:-1])
        a = a.reshape(rows, a.shape[-1])
        grad = grad.reshape(rows, grad.shape[-1])  # not flatten, which a batch of gradients lacks
    of_b = _matmul_op(a.mT, grad, None, None, *ctx.options).sum_to_size(b.shape) if needed[1] else None
    return of_a, of_b, of_bias, None, None, None


_matmul_op.register_autograd(_backward, setup_context=_remember)
