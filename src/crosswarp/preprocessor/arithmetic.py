"""Do the preprocessor's 64-bit arithmetic in every configuration at once.

A macro's value differs between configurations, so an operand is a table from each value to a *mask*: an integer with
one bit for each configuration that has the value. Moreover, one configuration stands for many builds: under ROCm 6.2,
`ROCM_VERSION` is anything from 60200 to 60299. So each value is an interval, and a comparison can come out undecided.
With one bit for ROCm 6.1 (01) and one for 6.2 (10):

    ROCM_VERSION            {60100..60199: 01, 60200..60299: 10}
    ROCM_VERSION >= 60200   {ZERO: 01, ONE: 10}
    ROCM_VERSION >= 60201   {ZERO: 01, EITHER: 10}

In place of an interval, None means that the value may be any number at all.
"""

import operator
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from crosswarp.preprocessor.bdd import ALWAYS, NEVER
from crosswarp.preprocessor.expression import COMPARISONS, Node, integer

_BITS = 64
_SHIFTS = ("<<", ">>")


class Interval(NamedTuple):
    """Some integer from `low` to `high`, both included."""

    low: int
    high: int
    unsigned: bool = False


ZERO = Interval(0, 0)
ONE = Interval(1, 1)
EITHER = Interval(0, 1)
"""The result of a test that may be true or false."""
_MINUS_ONE = Interval(-1, -1)

Values = Mapping[Interval | None, int]
"""Each value of an operand, with the mask of the configurations that have it."""
Leaf = tuple[str, str]
"""The `op` and `word` of a node that reads a macro: `("name", "X")` for `X`, `("defined", "X")` for `defined(X)`."""


class ConditionMasks(NamedTuple):
    """The configurations where an expression is true, and those where we can't tell. In the others it is false."""

    true: int
    undecided: int


def evaluate(node: Node, leaves: Mapping[Leaf, Values]) -> ConditionMasks:
    """Evaluate an expression as a condition. `leaves` has the values of the macros that it reads."""
    results = _map(_as_bool, _values(node, leaves))
    return ConditionMasks(true=results.get(ONE, NEVER), undecided=results.get(EITHER, NEVER))


# Tables of values


def _values(node: Node, leaves: Mapping[Leaf, Values]) -> Values:
    """Evaluate a node to a table of its values, operands first."""
    if not node.args:
        return _leaf_values(node, leaves)

    operands = [_values(arg, leaves) for arg in node.args]
    if len(operands) == 1:
        return _map(partial(_unary, node.op), operands[0])
    if node.op == "?":
        return _conditional(*operands)

    # `&&` and `||` may have more than two operands.
    result = operands[0]
    for operand in operands[1:]:
        result = _combine(partial(_binary, node.op), result, operand)
    return result


def _leaf_values(node: Node, leaves: Mapping[Leaf, Values]) -> Values:
    if node.op == "literal":
        literal = integer(node.word)
        if literal:
            return {Interval(literal.value, literal.value, literal.unsigned): ALWAYS}
    # A call such as `__has_include(<x.h>)` is not among the leaves, and may be anything.
    return leaves.get((node.op, node.word), {None: ALWAYS})


def _conditional(tests: Values, if_true: Values, if_false: Values) -> Values:
    """Evaluate `test ? if_true : if_false`."""
    results: dict[Interval | None, int] = {}
    for test, test_mask in _map(_as_bool, tests).items():
        chosen = _combine(partial(_choose, test), if_true, if_false)
        for value, mask in chosen.items():
            results[value] = results.get(value, NEVER) | (mask & test_mask)
    return results


def _map(function: Callable[[Interval | None], Interval | None], values: Values) -> Values:
    """Apply a function to each value, and merge the masks of equal results."""
    results: dict[Interval | None, int] = {}
    for value, mask in values.items():
        result = function(value)
        results[result] = results.get(result, NEVER) | mask
    return results


def _combine(
    function: Callable[[Interval | None, Interval | None], Interval | None], lefts: Values, rights: Values
) -> Values:
    """Apply a function to each pair of values that occur together in some configuration."""
    results: dict[Interval | None, int] = {}
    for left, left_mask in lefts.items():
        for right, right_mask in rights.items():
            shared_mask = left_mask & right_mask
            if shared_mask:
                result = function(left, right)
                results[result] = results.get(result, NEVER) | shared_mask
    return results


# Single intervals


def _divide(left: int, right: int) -> int:
    """Divide as C does, rounding toward zero. Python's `//` rounds down."""
    quotient = abs(left) // abs(right)
    if (left < 0) == (right < 0):
        return quotient
    return -quotient


def _remainder(left: int, right: int) -> int:
    return left - _divide(left, right) * right


_MONOTONIC: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "<<": operator.lshift,
    ">>": operator.rshift,
}
"""The operators whose least and greatest results lie at the ends of their operands' intervals."""
_EXACT_ONLY: dict[str, Callable[[int, int], int]] = {
    "%": _remainder,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
"""The operators that aren't monotonic, so they are evaluated only if each operand is a single number."""


def _as_bool(value: Interval | None) -> Interval:
    """Test a value against zero. The result is ZERO, ONE or EITHER."""
    if value is None:
        return EITHER
    may_be_zero = value.low <= 0 <= value.high
    may_be_nonzero = value.low != 0 or value.high != 0
    return _test_result(always=not may_be_zero, sometimes=may_be_nonzero)


def _test_result(*, always: bool, sometimes: bool) -> Interval:
    if always:
        return ONE
    if sometimes:
        return EITHER
    return ZERO


def _unary(op: str, value: Interval | None) -> Interval | None:
    if op == "!":
        return _binary("==", value, ZERO)
    if op == "-":
        return _binary("-", ZERO, value)
    if op == "~":
        return _binary("-", _MINUS_ONE, value)  # in two's complement, ~x is -1 - x
    return value  # `+x` and `(x)`


def _binary(op: str, left: Interval | None, right: Interval | None) -> Interval | None:
    if op in ("&&", "||"):
        return _logical(op, _as_bool(left), _as_bool(right))
    if op == ",":  # C's comma operator
        return right
    # A shift has the type of its left operand alone.
    if op not in _SHIFTS:
        left, right = _to_common_type(left, right)

    if op in COMPARISONS:
        if left is None or right is None:
            return EITHER
        return _compare(op, left, right)
    if left is None or right is None:
        return None
    return _calculate(op, left, right)


def _logical(op: str, left: Interval, right: Interval) -> Interval:
    """Evaluate `&&` or `||`. On 0 and 1, these are the minimum and the maximum."""
    if op == "&&":
        return Interval(min(left.low, right.low), min(left.high, right.high))
    return Interval(max(left.low, right.low), max(left.high, right.high))


def _choose(test: Interval | None, if_true: Interval | None, if_false: Interval | None) -> Interval | None:
    """Pick an arm of `?:`. The other arm matters too, because it may make the result unsigned."""
    if_true, if_false = _to_common_type(if_true, if_false)
    if if_true is None or if_false is None:
        return None
    if test == ONE:
        return if_true
    if test == ZERO:
        return if_false
    # The test is undecided, so the result must cover both arms.
    return Interval(min(if_true.low, if_false.low), max(if_true.high, if_false.high), if_true.unsigned)


def _calculate(op: str, left: Interval, right: Interval) -> Interval | None:
    """Evaluate an arithmetic or bitwise operator. Return None (any number) if the result can't be bounded."""
    # C leaves the result undefined for a division by zero, and for a shift by a negative or too large count.
    if op in ("/", "%") and right.low <= 0 <= right.high:
        return None
    if op in _SHIFTS and not 0 <= right.low <= right.high < _BITS:
        return None

    if op in _MONOTONIC:
        function = _MONOTONIC[op]
        corners = [
            function(left.low, right.low),
            function(left.low, right.high),
            function(left.high, right.low),
            function(left.high, right.high),
        ]
        return _wrap(min(corners), max(corners), unsigned=left.unsigned)
    if left.low == left.high and right.low == right.high:
        result = _EXACT_ONLY[op](left.low, right.low)
        return _wrap(result, result, unsigned=left.unsigned)
    return None


def _compare(op: str, left: Interval, right: Interval) -> Interval:
    """Compare two intervals. `1..2 < 3..4` is ONE, `3..4 < 1..2` is ZERO, and `1..3 < 2..4` is EITHER."""
    if op == ">":
        return _compare("<", right, left)
    if op == ">=":
        return _compare("<=", right, left)
    if op == "<":
        return _test_result(always=left.high < right.low, sometimes=left.low < right.high)
    if op == "<=":
        return _test_result(always=left.high <= right.low, sometimes=left.low <= right.high)

    same_number = left.low == left.high == right.low == right.high
    overlap = left.low <= right.high and right.low <= left.high
    if op == "==":
        return _test_result(always=same_number, sometimes=overlap)
    return _test_result(always=not overlap, sometimes=not same_number)  # `!=`


def _to_common_type(left: Interval | None, right: Interval | None) -> tuple[Interval | None, Interval | None]:
    """Make both operands unsigned if one is, as C does."""
    if left is None or right is None or left.unsigned == right.unsigned:
        return left, right
    return _wrap(left.low, left.high, unsigned=True), _wrap(right.low, right.high, unsigned=True)


def _wrap(low: int, high: int, *, unsigned: bool) -> Interval | None:
    """Apply 64-bit overflow to an interval: as unsigned, -1 becomes 2**64 - 1.

    Return None (any number) if only a part overflows. As unsigned, -1..1 would be two separate intervals.
    """
    type_size = 2**_BITS
    type_minimum = 0 if unsigned else -type_size // 2
    # The multiple of 2**64 to subtract so that `low` is in the type's range.
    excess = (low - type_minimum) // type_size * type_size
    if high - excess >= type_minimum + type_size:
        return None
    return Interval(low - excess, high - excess, unsigned)
