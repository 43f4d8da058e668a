"""The scoped precision as a module attribute, `_scope.precision`, for code that torch.compile traces.

The compiler can't trace a ContextVar. It does guard on a module's attribute: it reads this one before each call, in
the caller's thread, and keeps one graph for each value.
"""

from pgemm._options import default_precision


def __getattr__(name: str) -> str:
    if name != "precision":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return default_precision().value
