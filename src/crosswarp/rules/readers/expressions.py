"""Works out Python expressions on a version, without running any of the project's code."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import total_ordering
from typing import Any

from crosswarp.preprocessor.axes import Point
from crosswarp.rules.formulas import OPERATORS
from crosswarp.rules.readers.trials import TORCH

Value = Callable[[Point | None], Any]
"""What an expression is, for a version or for a build without the toolkit. It raises what Python would."""
FAILURES = (TypeError, ValueError, AttributeError, LookupError, ArithmeticError)
SYMBOLS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    **{node: OPERATORS[symbol] for node, symbol in SYMBOLS.items()},
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}
_ARITHMETIC = {ast.Add: operator.add, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod}
_MOST_STEPS, _LONGEST = 1000, 1000
_METHODS = frozenset(("split", "rsplit", "partition", "startswith", "strip", "replace"))


class Unknown(Exception):
    """The expression depends on more than one version, or does something that we don't follow."""


@total_ordering
class Parsed:
    """What packaging, distutils and torch make of a version, less the suffixes."""

    def __init__(self, version: object) -> None:
        text = ".".join(map(str, version)) if isinstance(version, tuple) else str(version)
        self.base_version = re.split(r"[^0-9.]", text)[0].strip(".")
        self.release = tuple(map(int, self.base_version.split(".")))
        self.major, self.minor, self.micro = self._key = (*self.release, 0, 0)[:3]

    def __eq__(self, other: object) -> bool:
        return other is not None and self._key == Parsed(other)._key

    def __lt__(self, other: object) -> bool:
        return self._key < Parsed(other)._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __str__(self) -> str:
        return self.base_version


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (int, float, str, tuple, list)},
    **dict.fromkeys(("parse", "Version", "parse_version", "LooseVersion", "TorchVersion"), Parsed),
}
_SOURCES: dict[str, tuple[str, Value]] = {
    "torch.version.cuda": ("cuda", lambda version: version and f"{version[0]}.{version[1]}"),
    "torch.version.hip": ("rocm", lambda version: version and f"{version[0]}.{version[1]}.{version[2]}-0"),
    # Since torch 1.10 this compares as a version, even with a string.
    "torch.__version__": (TORCH, Parsed),
    "torch.version.__version__": (TORCH, lambda version: str(Parsed(version))),
}


def dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    if isinstance(node, ast.Call) and not node.args:
        return f"{dotted(node.func)}()"
    return node.id if isinstance(node, ast.Name) else "?"


def read(node: ast.expr, names: Mapping[str, tuple[str, Value]]) -> tuple[str, Value]:
    """Whose version an expression depends on (nobody's, for a constant), and how. Raises Unknown."""
    known = {**_SOURCES, **names}
    subjects = {known[name][0] for part in ast.walk(node) if (name := dotted(part)) in known}
    if len(subjects := subjects - {""}) > 1:
        raise Unknown
    return "".join(subjects), lambda version: _Evaluator(known, version).value(node)


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, Parsed) else value


class _Evaluator:
    def __init__(self, known: Mapping[str, tuple[str, Value]], version: Point | None) -> None:
        self.known, self.version = known, version
        self.steps = 0
        self.locals: dict[str, Any] = {}

    def value(self, node: ast.expr | None) -> Any:
        self.steps += 1
        if self.steps > _MOST_STEPS or len(repr(result := self._value(node))) > _LONGEST:
            raise Unknown
        return result

    def _value(self, node: ast.expr | None) -> Any:
        value = self.value
        match node:
            case None:
                return None
            case ast.Constant(constant):
                return constant
            case ast.Name(name) if name in self.locals:
                return self.locals[name]
            case ast.Name() | ast.Attribute() | ast.Call() if (name := dotted(node)) in self.known:
                return self.known[name][1](self.version)
            case ast.Attribute(owner, "major" | "minor" | "micro" | "release" | "base_version" as name):
                return getattr(value(owner), name)
            case ast.Tuple(items) | ast.Set(items):
                return tuple(map(value, items))
            case ast.List(items):
                return list(map(value, items))
            case ast.Slice(lower, upper, step):
                return slice(value(lower), value(upper), value(step))
            case ast.Subscript(owner, index):
                return _plain(value(owner))[value(index)]
            case ast.IfExp(test, body, otherwise):
                return value(body if value(test) else otherwise)
            case ast.BoolOp(op, [*firsts, last]):
                for result in map(value, firsts):
                    if bool(result) == isinstance(op, ast.Or):
                        return result
                return value(last)
            case ast.UnaryOp(ast.Not(), operand):
                return not value(operand)
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)](operator.index(value(left)), operator.index(value(right)))
            case ast.Compare(left, ops, rights):
                sides = list(map(value, (left, *rights)))
                return all(_COMPARISONS[type(op)](*sides[at : at + 2]) for at, op in enumerate(ops))
            case ast.ListComp(item, [loop]) | ast.GeneratorExp(item, [loop]) if not loop.ifs:
                return [self._with(dotted(loop.target), each, item) for each in value(loop.iter)]
            case ast.Call(ast.Name("map"), [ast.Name("int"), items]):
                return list(map(int, value(items)))
            case ast.Call(function, [argument], []) if (name := dotted(function).rpartition(".")[2]) in _FUNCTIONS:
                return _FUNCTIONS[name](value(argument))
            case ast.Call(ast.Attribute(owner, name), arguments, []) if name in _METHODS:
                return getattr(_plain(value(owner)), name)(*map(value, arguments))
        raise Unknown

    def _with(self, name: str, item: object, node: ast.expr) -> Any:
        self.locals[name] = item
        return self.value(node)
