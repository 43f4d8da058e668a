"""The rule `narrow-mask`: a 32-bit mask for a `_sync` function.

The first argument of `__shfl_sync` and its like is a *lane mask*, with one bit for each thread of a warp. HIP's
versions take a 64-bit mask on every arch, so `__shfl_sync(0xffffffff, ...)` doesn't compile. The mask may also be a
macro or a constant, such as `FULL_MASK`, whose value is then looked up.

A *narrow* value has 32 bits. `where` is a set of ROCm configurations, as a bit mask; it is unrelated to a lane mask.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from crosswarp.errors import BadInput
from crosswarp.preprocessor import integer
from crosswarp.rules.checked_file import CheckedFile
from crosswarp.rules.hazards.rocm_file import RocmFile, rocm_file
from crosswarp.rules.hazards.waves import NARROW_TYPE
from crosswarp.rules.model import Problem

_SYNC_CALL = re.compile(
    r"""
    (?P<function>
        __ (?<!\w__)  # the same as `\b__`, but a regex that starts with literal text is much faster
        (?: shfl(?:_xor|_down|_up)? | ballot | any | all | match_any | match_all | reduce_[a-z]+ )
        _sync
    )
    \s*\(
    """,
    re.VERBOSE,
)
# `~0`, `~0u` or `-1`. The space is allowed because a macro's value comes with spaces between its tokens: `~ 0u`.
_ALL_BITS_OF_AN_INT = re.compile(r"~ ?0[uU]?|- ?1")


def check(checked: CheckedFile) -> Iterator[Problem]:
    """Report each call whose mask has 32 bits on ROCm, unless the project has its own version of the function."""
    # `_sync` is common in other names too, so search the raw text for a call before lexing. latin-1 decodes any bytes.
    if not checked.code_mentions(b"_sync") or not _SYNC_CALL.search(checked.data.decode("latin-1")):
        return
    file = rocm_file(checked)
    for call, where in file.matches(_SYNC_CALL):
        arguments = file.code.arguments(call.end() - 1)
        if not arguments or not _is_narrow_somewhere(file, arguments[0], call.start(), where):
            continue
        function = call["function"]
        if _is_replaced_by_macro(file, function, where) or _is_overloaded(file, function, where):
            continue
        message = f"`{arguments[0]}` is a mask for 32 lanes, and HIP's {function} compiles only with one for 64"
        yield file.problem(call.start(), message, "use a 64-bit mask on ROCm, such as `~0ull`")


def _is_narrow_somewhere(file: RocmFile, mask: str, offset: int, where: int) -> bool:
    """Tell whether there is a configuration in `where` in which every possible value of the lane mask is narrow."""
    may_be_narrow = 0
    may_be_wide = 0
    for value, configurations in file.constants.values(mask, offset, where).items():
        if _is_narrow(value):
            may_be_narrow |= configurations
        else:
            may_be_wide |= configurations
    return bool(may_be_narrow & ~may_be_wide)


def _is_narrow(value: str) -> bool:
    """Tell whether a value is surely 32 bits wide, like `0xffffffff` or `~0u`, and unlike `0xffffffffull` or `f(x)`."""
    if _ALL_BITS_OF_AN_INT.fullmatch(value):
        return True
    integer_literal = integer(value)  # (number, is_unsigned), or None for anything but a literal
    has_long_suffix = "l" in value.lower()
    return integer_literal is not None and integer_literal[0] < 2**32 and not has_long_suffix


def _is_replaced_by_macro(file: RocmFile, function: str, where: int) -> bool:
    """Tell whether the project defines a function's name as a macro, which may drop the mask."""
    # An empty `seen_from` is no file's path, so the definitions in all headers are returned.
    header_definitions = file.project.sites(function, seen_from="")
    if any(site.where & where for site in header_definitions):
        return True
    return bool(file.scope.macro_state.changes(function))  # a `#define` or `#undef` in this file itself


@lru_cache(maxsize=16)  # it reads every included header, and is needed for each call of the function
def _is_overloaded(file: RocmFile, function: str, where: int) -> bool:
    """Tell whether the file, or a header that it includes, gives ROCm a function of this name with a 32-bit mask."""
    project = file.project
    # Such as `__device__ inline int __shfl_sync(unsigned mask`, but not with `unsigned long`.
    declaration_pattern = re.compile(
        rf"\b__device__\b[^;{{}}()=]*\b{function}\s*\(\s*(?:const\s+)?{NARROW_TYPE}\b(?!\s+long\b)"
    )
    # `reach` and `bits` both return a set of files as a bit mask.
    included = project.includes.reach([file.scope.path])
    headers = [path for path in project.index.lines if included & project.includes.bits([path])]
    for path in dict.fromkeys([file.scope.path, *headers]):
        # Search the raw text first, which is cheap. Only then check that ROCm compiles the declaration.
        if not declaration_pattern.search(project.read_or_skip(path).decode("latin-1")):
            continue
        with suppress(BadInput):  # an unreadable header is reported when it is checked itself
            if any(RocmFile(project.scope(path)).matches(declaration_pattern, where)):
                return True
    return False
