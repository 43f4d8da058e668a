"""Functions of one value. Each call chooses between the device's maths library and our approximation."""

from collections.abc import Callable

from torch import Tensor

from pgemm import _core
from pgemm._ops import define_op
from pgemm._tensors import WIDE, code_of, index_of, launch, packed, watched

FUNCTIONS = ("erf", "exp", "exp2", "expm1", "cbrt", "tanh")


def _apply(x: Tensor, function: int, approximate: bool) -> Tensor:
    device, dtype = index_of(x.device), code_of(x.dtype, WIDE, "x's dtype")
    x, out = packed(x), x.new_empty(x.shape)
    if count := x.numel():
        launch(_core.apply, device, function, approximate, dtype, count, x.data_ptr(), out.data_ptr())
    return out


_op = define_op("apply", _apply)
_op.register_fake(lambda x, function, approximate: x.new_empty(x.shape))


def _define(index: int, name: str) -> Callable[..., Tensor]:
    def function(x: Tensor, *, approximate: bool = False) -> Tensor:
        return _op(x, index, approximate) if watched(x) else _apply(x, index, approximate)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{name} of each element, from the maths library, or if `approximate` to within 256 ULP."
    return function


erf, exp, exp2, expm1, cbrt, tanh = (_define(index, name) for index, name in enumerate(FUNCTIONS))
