"""Reads as much of the Itanium C++ name mangling as it takes to recognise a function.

`ops::gemm(int)` is mangled as `_ZN3ops4gemmEi`: `_Z`, then `N` for a nested name, each part of the name after its
length, `E` for its end, and the types of the parameters.
"""

import re

# What may follow `_Z` in a symbol that the compiler generates, such as the `TV` of a vtable, `_ZTVN3c105ErrorE`.
_SPECIAL_FORMS = (
    r"T[VTISCHW][PKR]*",  # a vtable, type information or thread-local wrapper; maybe of a pointer or reference
    r"G[VR]",  # the guard of a static variable, or a temporary that it refers to
    r"Tc",  # a thunk that adjusts the result
    r"T?(?:hn?\d+_|vn?\d+_n?\d+_)",  # a thunk that adjusts `this`, with its offsets: `Thn8_`, `Tv0_n24_`
    r"Z",  # something local to a function
)
_QUALIFIERS = r"[rVKROL]*"  # such as K for a const member function

MANGLED_PREFIX = rf"_Z(?:{'|'.join(_SPECIAL_FORMS)})*N?{_QUALIFIERS}"
"""Matches all that stands before a symbol's outermost name, such as the `_ZTVN` of `_ZTVN3c105ErrorE`."""

_MANGLED_START = re.compile(rf"_Z(?P<nested>N?){_QUALIFIERS}")
_LENGTH = re.compile(r"\d{1,4}")  # the 3 of `3ops`
# An operator's code, such as `pL` for `+=`.
_OPERATOR = re.compile(r"[a-z][a-zA-Z]")
# Tokens for `has_old_string`. It needs `Ss` and name lengths; the other tokens are matched only to skip them, because
# their letters and digits could be mistaken for `Ss` or a length.
_TOKEN = re.compile(
    r"""
    Ss                      # the old std::string
    | S[0-9A-Z]*_ | S[a-z]  # a reference to an earlier name, `S1_`, or an abbreviation, `St` for std
    | T\d*_                 # a template parameter: `T0_`
    | L[a-z]n?\d+E          # a literal: `Li4E` is the int 4
    | A\d+_                 # an array's size: `A16_`
    | [CD]\d                # a constructor or destructor: `C1`, `D0`
    | (?P<length>\d{1,4})   # the length of the name that follows: the 3 of `3ops`
    """,
    re.VERBOSE,
)


def qualified_name(symbol: str) -> str:
    """Turn `_ZN3ops4gemmEi` into `ops::gemm`. A symbol that isn't mangled, or is too complex, is unchanged."""
    start = _MANGLED_START.match(symbol)
    if start is None:
        return symbol

    parts = []
    position = start.end()
    length = _LENGTH.match(symbol, position)
    while length:
        position = length.end() + int(length[0])
        parts.append(symbol[length.end() : position])
        if not start["nested"]:  # what follows is a parameter's type
            break
        length = _LENGTH.match(symbol, position)
    if start["nested"] and _OPERATOR.match(symbol, position):
        parts.append("operator")
    return "::".join(parts) or symbol


def has_old_string(symbol: str) -> bool:
    """Tell whether a symbol mentions the std::string from before the C++11 ABI, which is mangled as `Ss`."""
    token = _TOKEN.search(symbol)
    while token:
        if token[0] == "Ss":
            return True
        position = token.end()
        if token["length"]:  # skip the name, which may have these letters too
            position += int(token["length"])
        token = _TOKEN.search(symbol, position)
    return False
