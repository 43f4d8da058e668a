"""The preprocessor's 64-bit arithmetic, in every configuration at once.

A version such as ROCm 6.2 has many values, 60200 to 60299, so numbers are intervals. None is any number at all.
"""

import operator
from collections.abc import Callable, Mapping
from typing import NamedTuple

from crosswarp.preprocessor.bdd import ALWAYS
from crosswarp.preprocessor.expression import COMPARISONS, Node, integer


class Number(NamedTuple):
    low: int
    high: int
    unsigned: bool = False


Values = Mapping[Number | None, int]
"""Each value, with the configurations that have it."""

ZERO, ONE, EITHER = Number(0, 0), Number(1, 1), Number(0, 1)


def _divide(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


_MONOTONIC: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "<<": operator.lshift,
    ">>": operator.rshift,
}
_OTHER: dict[str, Callable[[int, int], int]] = {
    "%": lambda left, right: left - _divide(left, right) * right,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}


def evaluate(node: Node, leaves: Mapping[tuple[str, str], Values]) -> tuple[int, int]:
    """Where it is true, and where we can't tell. `leaves` has the values of the `name` and `defined` nodes."""
    found = _map(_as_bool, _values(node, leaves))
    return found.get(ONE, 0), found.get(EITHER, 0)


def _values(node: Node, leaves: Mapping[tuple[str, str], Values]) -> Values:
    op = node.op
    if not node.args:
        if op == "literal" and (literal := integer(node.word)):
            return {Number(literal[0], *literal): ALWAYS}
        return leaves.get((op, node.word), {None: ALWAYS})
    first, *rest = (_values(arg, leaves) for arg in node.args)
    if not rest:
        return _map(lambda number: _unary(op, number), first)
    if op == "?":
        picked: dict[Number | None, int] = {}
        for test, where in _map(_as_bool, first).items():
            for number, mask in _combine(f"?{test.low + test.high if test else 1}", *rest).items():
                picked[number] = picked.get(number, 0) | mask & where
        return picked
    for other in rest:
        first = _combine(op, first, other)
    return first


def _map(function: Callable[[Number | None], Number | None], values: Values) -> Values:
    found: dict[Number | None, int] = {}
    for number, mask in values.items():
        result = function(number)
        found[result] = found.get(result, 0) | mask
    return found


def _combine(op: str, lefts: Values, rights: Values) -> Values:
    found: dict[Number | None, int] = {}
    for left, left_mask in lefts.items():
        for right, right_mask in rights.items():
            if mask := left_mask & right_mask:
                result = _binary(op, left, right)
                found[result] = found.get(result, 0) | mask
    return found


def _as_bool(number: Number | None) -> Number:
    if number is None:
        return EITHER
    return Number(not number.low <= 0 <= number.high, bool(number.low or number.high))


def _unary(op: str, number: Number | None) -> Number | None:
    if op == "!":
        return _binary("==", number, ZERO)
    if op in "-~":
        return _binary("-", ZERO if op == "-" else Number(-1, -1), number)
    return number


def _fit(low: int, high: int, unsigned: bool) -> Number | None:
    """Wrapped into its type; None for an interval that the wrap would split."""
    floor = 0 if unsigned else -(2**63)
    shift = (low - floor) // 2**64 * 2**64
    return Number(low - shift, high - shift, unsigned) if high - shift < floor + 2**64 else None


def _binary(op: str, left: Number | None, right: Number | None) -> Number | None:
    if op in ("&&", "||"):
        pick, a, b = min if op == "&&" else max, _as_bool(left), _as_bool(right)
        return Number(pick(a.low, b.low), pick(a.high, b.high))
    if op == ",":
        return right
    if left and right and op not in ("<<", ">>") and left.unsigned != right.unsigned:
        left, right = _fit(left.low, left.high, True), _fit(right.low, right.high, True)
    if left is None or right is None:
        return EITHER if op in COMPARISONS else None
    if op in COMPARISONS:
        return _compare(op, left, right)
    if op[0] == "?":
        either = Number(min(left.low, right.low), max(left.high, right.high), left.unsigned)
        return (right, either, left)[int(op[1])]
    if op in "/%" and right.low <= 0 <= right.high:
        return None
    if op in ("<<", ">>") and not 0 <= right.low <= right.high < 64:
        return None
    if op in _MONOTONIC:
        corners = [_MONOTONIC[op](a, b) for a in left[:2] for b in right[:2]]
        return _fit(min(corners), max(corners), left.unsigned)
    if left.low == left.high and right.low == right.high:
        result = _OTHER[op](left.low, right.low)
        return _fit(result, result, left.unsigned)
    return None


def _compare(op: str, left: Number, right: Number) -> Number:
    if op in (">", ">="):
        left, right = right, left
    if op in ("<", ">"):
        return Number(left.high < right.low, left.low < right.high)
    if op in ("<=", ">="):
        return Number(left.high <= right.low, left.low <= right.high)
    always, sometimes = (
        left.low == left.high == right.low == right.high,
        left.low <= right.high and right.low <= left.high,
    )
    return Number(always, sometimes) if op == "==" else Number(not sometimes, not always)
