"""Row-wise abs-max and FP8 quantisation."""

import torch
from torch import Tensor

from pgemm import _core
from pgemm._info import device_info
from pgemm._ops import define_op
from pgemm._problem import MAX_SIZE
from pgemm._tensors import CODES, FP8, WIDE, code_of, index_of, launch, packed, watched


def row_absmax(x: Tensor) -> Tensor:
    """The largest magnitude along the last dimension, which is kept, in float32. NaN wins; an empty row gives 0."""
    return _absmax_op(x) if watched(x) else _absmax(x)


def quantize(x: Tensor, dtype: torch.dtype | None = None) -> tuple[Tensor, Tensor]:
    """FP8 codes and a float32 scale per row, such that x is about codes * scale.

    The default dtype is the form of e4m3 that the device multiplies: fnuz on gfx942.
    """
    return _quantize_op(x, dtype) if watched(x) else _quantize(x, dtype)


def reduce(x: Tensor, codes: Tensor | None, wave: int | None = None) -> Tensor:
    """`wave` is for CPU tensors, whose model of a block runs at any width."""
    device, dtype = index_of(x.device), code_of(x.dtype, WIDE, "x's dtype")
    if x.ndim == 0 or x.shape[-1] > MAX_SIZE:
        raise ValueError(f"x needs a last dimension of at most {MAX_SIZE}; its shape is {tuple(x.shape)}")
    x, result = packed(x), _per_row(x)
    if rows := result.numel():
        # Empty codes have no address, and the kernel would take that for a request for the abs-max.
        target, codes_at = (0, 0) if codes is None else (CODES[codes.dtype], codes.data_ptr() or result.data_ptr())
        addresses = x.data_ptr(), result.data_ptr(), codes_at
        launch(_core.reduce, device, dtype, target, rows, x.shape[-1], wave or device_info(device).wave, *addresses)
    return result


def _per_row(x: Tensor) -> Tensor:
    return x.new_empty((*x.shape[:-1], 1), dtype=torch.float32)


def _codes_for(x: Tensor, dtype: torch.dtype | None) -> Tensor:
    if dtype is None:
        native = device_info(index_of(x.device)).fp8
        dtype = getattr(torch, native[0]) if native else torch.float8_e4m3fn
    code_of(dtype, FP8, "dtype")
    return x.new_empty(x.shape, dtype=dtype)


def _absmax(x: Tensor) -> Tensor:
    return reduce(x, None)


def _quantize(x: Tensor, dtype: torch.dtype | None) -> tuple[Tensor, Tensor]:
    codes = _codes_for(x, dtype)
    return codes, reduce(x, codes)


_absmax_op = define_op("row_absmax", _absmax)
_absmax_op.register_fake(_per_row)
_quantize_op = define_op("quantize", _quantize)
_quantize_op.register_fake(lambda x, dtype: (_codes_for(x, dtype), _per_row(x)))
