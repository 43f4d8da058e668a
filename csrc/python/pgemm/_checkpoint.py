"""Makes torch.utils.checkpoint recompute at the precision of its forward pass. Importing this module installs it.

The recomputation runs in the backward pass: after the scope has ended, and on a GPU in another thread. torch restores
its own state there, such as autocast, and has no hook for anyone else's.
"""

from collections.abc import Callable
from typing import Any

from torch.utils import checkpoint

from pgemm._options import default_precision, precision

# A checkpoint that began before this import was not noted. No scope has opened since it began, or that would have
# done the import.
_PRECISION_AT_IMPORT = default_precision()


def _scoped_attribute(name: str) -> property:
    """Make an attribute that holds a function, and runs it at the precision under which it was stored."""

    def store(holder: Any, function: Callable[..., Any]) -> None:
        vars(holder)[name] = function
        holder.pgemm_precision = default_precision()

    def load(holder: Any) -> Callable[..., Any]:
        function = vars(holder)[name]
        mode = getattr(holder, "pgemm_precision", _PRECISION_AT_IMPORT)

        def recompute(*args: Any, **kwargs: Any) -> Any:
            with precision(mode):
                return function(*args, **kwargs)

        return recompute

    return property(load, store)


# Where a checkpoint keeps the function to run again: with use_reentrant=False, and with use_reentrant=True.
checkpoint._CheckpointFrame.recompute_fn = _scoped_attribute("recompute_fn")
checkpoint.CheckpointFunction._backward_cls.run_function = _scoped_attribute("run_function")
