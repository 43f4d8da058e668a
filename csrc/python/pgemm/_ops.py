"""Defines the custom ops through which torch compiles, traces and transforms pgemm's functions."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._library.autograd import make_autograd_impl
from torch.autograd import forward_ad

from pgemm._options import UnsupportedError

_library = torch.library.Library("pgemm", "FRAGMENT")


def define_op(name: str, function: Callable[..., Any]) -> Any:
    """Make `function` the custom op pgemm::`name`, which refuses an input that has a forward-mode tangent."""
    op = torch.library.custom_op(f"pgemm::{name}", function, mutates_args=())
    reverse_mode = make_autograd_impl(op._opoverload, op)

    # Left alone, a custom op drops tangents without a word. The check is an autograd kernel because only those
    # run at each level of nested transforms, and in a traced graph.
    def checked(keyset: Any, *args: Any) -> Any:
        if forward_ad._current_level >= 0:
            _refuse_tangents(args)
        return reverse_mode(keyset, *args)

    for key in ("AutogradCPU", "AutogradCUDA"):
        _library.impl(name, checked, key, with_keyset=True)
    return op


def _refuse_tangents(args: tuple[Any, ...]) -> None:
    for arg in args:
        if isinstance(arg, Tensor) and forward_ad.unpack_dual(arg).tangent is not None:
            raise UnsupportedError("pgemm has no forward-mode derivatives (jvp, jacfwd or dual tensors)")
