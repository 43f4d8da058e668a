"""As much of the Itanium C++ name mangling as it takes to recognise a function."""

import re

PREFIX = r"_Z(?:T[VTISCHW][PKR]*|G[VR]|Tc|T?(?:hn?\d+_|vn?\d+_n?\d+_)|Z)*N?[rVKROL]*"
"""What stands before the outermost name of a function or variable, or of its vtable, type, guard or thunk."""

_START = re.compile(r"_Z(N?)[rVKROL]*")
_OPERATOR = re.compile(r"[a-z][a-zA-Z]")
_NAME = re.compile(r"\d{1,4}")
# Digits that are not a name's length: substitutions, template parameters, literals, array sizes, constructors.
_TOKEN = re.compile(r"Ss|S[0-9A-Z]*_|S[a-z]|T\d*_|L[a-z]n?\d+E|A\d+_|[CD]\d|(?P<length>\d{1,4})")


def qualified_name(symbol: str) -> str:
    """`ops::gemm` for `_ZN3ops4gemmEi`. A symbol that is not mangled, or too intricately, is returned as it is."""
    start = _START.match(symbol)
    if start is None:
        return symbol
    parts: list[str] = []
    at = start.end()
    while (length := _NAME.match(symbol, at)) and (start[1] or not parts):
        at = length.end() + int(length[0])
        parts.append(symbol[length.end() : at])
    if start[1] and _OPERATOR.match(symbol, at):
        parts.append("operator")
    return "::".join(parts) or symbol


def has_old_string(symbol: str) -> bool:
    """`Ss` is the std::string from before the C++11 ABI, unless it is part of a name."""
    at = 0
    while token := _TOKEN.search(symbol, at):
        if token[0] == "Ss":
            return True
        at = token.end() + int(token["length"] or 0)
    return False
