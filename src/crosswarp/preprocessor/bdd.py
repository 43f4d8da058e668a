"""Where something holds: a set of configurations that may depend on macros that we can't resolve.

A `Truth` is a bit mask of configurations, or a decision diagram with such masks as its leaves. Both take `&`, `|`, `^`
and `~`. Diagrams of one `Logic` are canonical, so equal truths compare equal; only masks pass between two of them.
"""

from collections.abc import Callable, Hashable
from operator import and_, or_, xor
from typing import TypeAlias

from crosswarp.errors import BadInput
from crosswarp.preprocessor import limits

ALWAYS, NEVER = -1, 0
_ROUTINE_STEPS = 50
"""For each unknown, free of the limit: a file is not refused just for being long."""
Truth: TypeAlias = "int | Choice"


class Choice:
    __slots__ = ("logic", "may", "must", "no", "rank", "yes")

    def __init__(self, logic: "Logic", rank: int, no: Truth, yes: Truth) -> None:
        self.logic, self.rank, self.no, self.yes = logic, rank, no, yes
        self.may: int | None = None
        self.must: int | None = None

    def __and__(self, other: Truth) -> Truth:
        return self if other == ALWAYS else other and self.logic.apply(and_, self, other)

    def __or__(self, other: Truth) -> Truth:
        return ALWAYS if other == ALWAYS else self.logic.apply(or_, self, other) if other else self

    def __xor__(self, other: Truth) -> Truth:
        return NEVER if other is self else self.logic.apply(xor, self, other)

    def __invert__(self) -> Truth:
        return self ^ ALWAYS

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__


def may(truth: Truth) -> int:
    """The configurations where it holds for some value of the unknowns."""
    if isinstance(truth, int):
        return truth
    if truth.may is None:
        truth.may = may(truth.no) | may(truth.yes)
    return truth.may


def must(truth: Truth) -> int:
    """The configurations where it holds for every value of the unknowns."""
    if isinstance(truth, int):
        return truth
    if truth.must is None:
        truth.must = must(truth.no) & must(truth.yes)
    return truth.must


class Logic:
    def __init__(self) -> None:
        self._unknowns: dict[Hashable, Truth] = {}
        self._nodes: dict[tuple[int, Truth, Truth], Choice] = {}
        self._results: dict[tuple[object, Choice, Truth], Truth] = {}

    def unknown(self, *key: Hashable) -> Truth:
        """A fact that may hold or not. The same key is the same fact."""
        if key not in self._unknowns:
            self._unknowns[key] = self._node(len(self._unknowns), NEVER, ALWAYS)
        return self._unknowns[key]

    def close(self) -> None:
        """Frees its masks now: the collector counts objects, not bytes, and would come far too late."""
        for node in self._nodes.values():
            del node.no, node.yes, node.may, node.must
        self._nodes.clear()
        self._results.clear()

    def apply(self, operator: Callable[[Truth, Truth], Truth], left: Choice, right: Truth) -> Truth:
        if (result := self._results.get((operator, left, right))) is not None:
            return result
        if len(self._results) > limits.CASES + _ROUTINE_STEPS * len(self._unknowns):
            raise BadInput(f"its conditions combine unknown macros in over {limits.CASES:,} ways")
        # The newest unknown is the root, so that a long `#elif` chain grows by one node a branch.
        if isinstance(right, int) or left.rank > right.rank:
            result = self._node(left.rank, operator(left.no, right), operator(left.yes, right))
        elif left.rank < right.rank:
            result = self._node(right.rank, operator(left, right.no), operator(left, right.yes))
        else:
            result = self._node(left.rank, operator(left.no, right.no), operator(left.yes, right.yes))
        self._results[operator, left, right] = result
        return result

    def _node(self, rank: int, no: Truth, yes: Truth) -> Truth:
        if no == yes:
            return no
        if (node := self._nodes.get((rank, no, yes))) is None:
            node = self._nodes[rank, no, yes] = Choice(self, rank, no, yes)
        return node
