"""What every operation needs from torch."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import Parameter

from pgemm._info import CPU
from pgemm._problem import DTYPES

CODES = {getattr(torch, name): code for code, name in enumerate(DTYPES)}
WIDE = tuple(dtype for dtype in CODES if dtype.itemsize > 1)
FP8 = tuple(dtype for dtype in CODES if dtype.itemsize == 1)

# These are the calls that torch.compile's own output makes. Their public forms would double the cost of a small call.
_C = torch._C
empty_on_cpu: Callable[..., Tensor] = _C._dynamo.guards._empty_strided_cpu
empty_on_gpu: Callable[..., Tensor] = _C._dynamo.guards._empty_strided_cuda
current_gpu = getattr(_C, "_cuda_getDevice", None)  # a CPU build of torch lacks these two
gpu_stream = getattr(_C, "_cuda_getCurrentRawStream", None)
_compiling, _tracing, _modes = torch.compiler.is_dynamo_compiling, _C._is_tracing, _C._len_torch_dispatch_stack
_transforming = _C._are_functorch_transforms_active


def watched(*tensors: Tensor) -> bool:
    """Must torch see this call, to compile, trace, transform or differentiate it? Then it takes a custom op."""
    if _compiling():
        return True
    seen = _tracing() or _modes() > 0 or _transforming() or forward_ad._current_level >= 0
    for tensor in tensors:
        if type(tensor) is not Tensor and type(tensor) is not Parameter:
            if not isinstance(tensor, Tensor):
                raise TypeError(f"expected a tensor, not {type(tensor).__name__}")
            seen = True
        # A lazily negated view holds the wrong sign in memory; torch resolves it on the way to an op.
        elif (tensor.requires_grad and torch.is_grad_enabled()) or tensor.is_neg():
            seen = True
    return seen


def index_of(device: torch.device) -> int:
    if device.type not in {"cpu", "cuda"}:
        raise ValueError(f"pgemm runs on cpu and cuda tensors, not on {device}")
    return CPU if device.type == "cpu" else device.index


def launch(function: Callable[..., None], device: int, *args: int) -> None:
    """Call a function of _core with the device first, and torch's current stream on that device last."""
    if device == CPU:
        function(device, *args, 0)
    elif device == current_gpu():
        function(device, *args, gpu_stream(device))
    else:
        with torch.cuda.device(device):
            launch(function, device, *args)


def code_of(dtype: torch.dtype, allowed: tuple[torch.dtype, ...], role: str) -> int:
    if dtype not in allowed:
        raise TypeError(f"{role} must be one of {', '.join(map(str, allowed))}; it is {dtype}")
    return CODES[dtype]


def packed(tensor: Tensor) -> Tensor:
    """The tensor, or a copy, that is contiguous and starts on a multiple of 16 bytes."""
    if tensor.is_contiguous() and tensor.data_ptr() % 16 == 0:
        return tensor
    return tensor.clone(memory_format=torch.contiguous_format)
