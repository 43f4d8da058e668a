"""Changes that no name shows: a function or macro is still there, but no longer takes the same values.

Unlike the rest of the catalog, this list is not generated. The tests hold each entry to a real compiler.
"""

from typing import NamedTuple

from crosswarp.catalog.names import Product
from crosswarp.versions import Version


class MeaningChange(NamedTuple):
    product: Product
    since: Version
    what: str
    replacement: str
    error: str
    """A regex for what compilers say about it, with plain quotes."""


DISPATCH_ON_TYPE = MeaningChange(
    Product.TORCH,
    Version((2, 6)),
    what="a dispatch macro doesn't take `.type()`",
    replacement="use `.scalar_type()`, which every release takes",
    error=r"DeprecatedTypeProperties'.*ScalarType'",
)
CUB_DEBUG_ARGUMENT = MeaningChange(
    Product.CUDA,
    Version((13, 0)),
    what="CUB's device algorithms don't take a last `debug_synchronous` argument",
    replacement="leave the argument out, which every release allows",
    error=r"(?s)cub::[\w:]*Device\w+::.*cudaStream_t, (?:bool|__nv_bool)\)",
)
DEVICE_NUMBER_FOR_LOCATION = MeaningChange(
    Product.CUDA,
    Version((13, 0)),
    what="`cudaMemAdvise` and `cudaMemPrefetchAsync` don't take a device's number",
    replacement="pass a `cudaMemLocation` under `#if CUDART_VERSION >= 13000`",
    error=r"'int' to '(?:struct )?cudaMemLocation'|function '(?:cudaMemAdvise|cudaMemPrefetchAsync)' matches",
)
CHANGES = (DISPATCH_ON_TYPE, CUB_DEBUG_ARGUMENT, DEVICE_NUMBER_FOR_LOCATION)
