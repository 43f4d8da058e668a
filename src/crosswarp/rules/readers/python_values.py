"""Evaluates a Python expression for a given version, without running any of the project's code.

For CUDA 12.4, `int(torch.version.cuda.split(".")[0]) >= 11` is worked out step by step: "12.4", ["12", "4"], "12", 12,
True. Only the operations that people use on versions are supported. Any other raises CannotEvaluate.

`read_expression` returns that computation as a function, so that it can be repeated for every version. The function
takes a `Point`, which is a version as (major, minor, patch).
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import total_ordering
from itertools import pairwise
from typing import Any

from msgspec import Struct

from crosswarp.backends import CUDA, ROCM
from crosswarp.preprocessor import Point
from crosswarp.rules.formulas import OPERATORS
from crosswarp.rules.readers.tabulation import TORCH, padded

PYTHON_ERRORS = (TypeError, ValueError, AttributeError, LookupError, ArithmeticError)
"""The exceptions of an expression that would also fail when the project runs it, such as `None.split(".")`."""

MARKER_MAJOR = 71
MARKER_MINOR = 83
MARKER_VERSION = (MARKER_MAJOR, MARKER_MINOR, 0)
"""A made-up version, 71.83.0, whose numbers are easy to recognise in a result.

Evaluating an expression for it shows what the expression extracts. If the result is 83, it extracts the minor version.
"""

COMPARISON_SYMBOLS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    **{node: OPERATORS[symbol] for node, symbol in COMPARISON_SYMBOLS.items()},
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}
_ARITHMETIC = {ast.Add: operator.add, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod}
_STRING_METHODS = frozenset(("split", "rsplit", "partition", "startswith", "strip", "replace"))
VERSION_ATTRIBUTES = frozenset(("major", "minor", "micro", "release", "base_version"))

# Limits on the nodes evaluated and on the length of a value's repr, so that no expression exhausts time or memory.
_MOST_STEPS = 1000
_LONGEST_VALUE = 1000


class CannotEvaluate(Exception):
    """The expression mixes two versions, such as CUDA's and torch's, or uses an operation that we don't support."""


class VersionExpression(Struct, frozen=True):
    """A Python expression, as a function of the version of CUDA, of ROCm or of torch."""

    software: str | None
    """Whose version it depends on: TORCH, "cuda" or "rocm". None if it mentions no version."""
    value_for: Callable[[Point | None], Any]
    """Computes the value for a version, or for a build without that toolkit (None). It raises what Python would."""

    @property
    def mentions_version(self) -> bool:
        return self.software is not None


@total_ordering
class ParsedVersion:
    """Stands in for the version classes of packaging, distutils and torch. It ignores suffixes such as `+cu124`."""

    def __init__(self, version: object) -> None:
        if isinstance(version, tuple):
            text = ".".join(str(number) for number in version)
        else:
            text = str(version)
        # "2.4.1+cu124" and "2.4.1.dev5" both become "2.4.1". The public attributes are named as in packaging.
        self.base_version = re.split(r"[^0-9.]", text)[0].strip(".")
        self.release = tuple(int(number) for number in self.base_version.split("."))
        self._numbers = padded(self.release)
        self.major, self.minor, self.micro = self._numbers

    def __eq__(self, other: object) -> bool:
        return other is not None and self._numbers == ParsedVersion(other)._numbers

    def __lt__(self, other: object) -> bool:
        return self._numbers < ParsedVersion(other)._numbers

    def __hash__(self) -> int:
        return hash(self._numbers)

    def __str__(self) -> str:
        return self.base_version


# Keyed by the last part of the dotted name, so that `version.parse` and `packaging.version.parse` are both found.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "int": int,
    "float": float,
    "str": str,
    "tuple": tuple,
    "list": list,
    "parse": ParsedVersion,
    "parse_version": ParsedVersion,
    "Version": ParsedVersion,
    "LooseVersion": ParsedVersion,
    "TorchVersion": ParsedVersion,
}


def _cuda_text(version: Point | None) -> str | None:
    """Give the value of `torch.version.cuda`, such as "12.4". In a torch without CUDA, it is None."""
    if version is None:
        return None
    major, minor, _ = version
    return f"{major}.{minor}"


def _hip_text(version: Point | None) -> str | None:
    """Give the value of `torch.version.hip`, such as "6.2.41133-0". In a torch without ROCm, it is None."""
    if version is None:
        return None
    major, minor, patch = version
    return f"{major}.{minor}.{patch}-0"  # the 0 replaces the commit hash that ends a real `torch.version.hip`


def _torch_text(version: Point | None) -> str:
    """Give the value of `torch.version.__version__`, which is a plain string such as "2.4.1"."""
    return str(ParsedVersion(version))


_TORCH_ATTRIBUTES = {
    "torch.version.cuda": VersionExpression(CUDA.name, _cuda_text),
    "torch.version.hip": VersionExpression(ROCM.name, _hip_text),
    "torch.version.__version__": VersionExpression(TORCH, _torch_text),
    # Since torch 1.10 this compares as a version, even with a string.
    "torch.__version__": VersionExpression(TORCH, ParsedVersion),
}


def read_expression(node: ast.expr, names: Mapping[str, VersionExpression]) -> VersionExpression:
    """Turn an expression into a function of a version. `names` are the file's variables that hold a version.

    Nothing is evaluated yet, so an unsupported operation raises CannotEvaluate only when the function is called.
    """
    version_names = {**_TORCH_ATTRIBUTES, **names}
    software_used = set()
    for part in ast.walk(node):
        name = _dotted_name(part)
        if name in version_names:
            software_used.add(version_names[name].software)
    if len(software_used) > 1:
        raise CannotEvaluate
    software = software_used.pop() if software_used else None
    return VersionExpression(software, lambda version: _Evaluator(version_names, version).value(node))


def _dotted_name(node: ast.AST) -> str:
    """Return a node's dotted name, such as `torch.version.cuda` or `cuda_version()`.

    A part that is no name becomes `?`, so that the result matches no known name.
    """
    if isinstance(node, ast.Name):
        return node.id
    if isinstance(node, ast.Attribute):
        return f"{_dotted_name(node.value)}.{node.attr}"
    if isinstance(node, ast.Call) and not node.args:
        return f"{_dotted_name(node.func)}()"
    return "?"


class _Evaluator:
    """Evaluates one expression for one version."""

    def __init__(self, version_names: Mapping[str, VersionExpression], version: Point | None) -> None:
        self._version_names = version_names
        self._version = version
        self._steps = 0  # how many nodes have been evaluated
        self._loop_variables: dict[str, Any] = {}

    def value(self, node: ast.expr | None) -> Any:
        """Evaluate a node, within our limits on time and memory."""
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise CannotEvaluate
        result = self._evaluate(node)
        if len(repr(result)) > _LONGEST_VALUE:
            raise CannotEvaluate
        return result

    def _values(self, nodes: list[ast.expr]) -> list[Any]:
        return [self.value(node) for node in nodes]

    def _value_as_sequence(self, node: ast.expr) -> Any:
        """Evaluate something that is sliced or split. A parsed version becomes a str, as `torch.__version__` is one."""
        result = self.value(node)
        if isinstance(result, ParsedVersion):
            return str(result)
        return result

    def _evaluate(self, node: ast.expr | None) -> Any:
        match node:
            case None:  # a bound that a slice leaves out
                return None
            case ast.Constant(constant):
                return constant
            case ast.Name(name) if name in self._loop_variables:
                return self._loop_variables[name]
            case ast.Name() | ast.Attribute() | ast.Call() if _dotted_name(node) in self._version_names:
                # `torch.version.cuda`, or a variable or a function of the file that holds a version.
                return self._version_names[_dotted_name(node)].value_for(self._version)
            case ast.Attribute(owner, name) if name in VERSION_ATTRIBUTES:  # `Version(...).major`
                return getattr(self.value(owner), name)
            case ast.Tuple(items) | ast.Set(items):
                # A tuple serves for a set, as in `major in {11, 12}`.
                return tuple(self._values(items))
            case ast.List(items):
                return self._values(items)
            case ast.Slice(lower, upper, step):
                return slice(self.value(lower), self.value(upper), self.value(step))
            case ast.Subscript(owner, index):
                return self._value_as_sequence(owner)[self.value(index)]
            case ast.IfExp(test, if_true, if_false):
                return self.value(if_true if self.value(test) else if_false)
            case ast.BoolOp():
                return self._and_or(node)
            case ast.UnaryOp(ast.Not(), operand):
                return not self.value(operand)
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                # Only integers are allowed, since `"x" * 10**9` would fill the memory.
                return _ARITHMETIC[type(op)](operator.index(self.value(left)), operator.index(self.value(right)))
            case ast.Compare():
                return self._compare(node)
            case ast.ListComp(item, [loop]) | ast.GeneratorExp(item, [loop]) if not loop.ifs:
                return self._comprehension(item, loop)
            case ast.Call():
                return self._call(node)
        raise CannotEvaluate

    def _and_or(self, node: ast.BoolOp) -> Any:
        """Return the operand at which Python stops: the first true one of an `or`, or the first false of an `and`."""
        stops_on = isinstance(node.op, ast.Or)
        for operand in node.values[:-1]:
            result = self.value(operand)
            if bool(result) == stops_on:
                return result
        return self.value(node.values[-1])

    def _compare(self, node: ast.Compare) -> bool:
        """Evaluate a comparison, which may be a chain like `a < b <= c`."""
        sides = self._values([node.left, *node.comparators])
        for op, (left, right) in zip(node.ops, pairwise(sides), strict=True):
            if not COMPARISONS[type(op)](left, right):
                return False
        return True

    def _comprehension(self, item: ast.expr, loop: ast.comprehension) -> list[Any]:
        """Evaluate `[item for x in ...]`, such as `[int(x) for x in torch.version.cuda.split(".")]`."""
        results = []
        for element in self.value(loop.iter):
            self._loop_variables[_dotted_name(loop.target)] = element
            results.append(self.value(item))
        return results

    def _call(self, node: ast.Call) -> Any:
        """Evaluate `map(int, parts)`, a conversion such as `int(x)`, or a string method such as `x.split(".")`."""
        function_name = _dotted_name(node.func).rpartition(".")[2]
        match node:
            case ast.Call(ast.Name("map"), [ast.Name("int"), items]):
                return [int(item) for item in self.value(items)]
            case ast.Call(args=[argument], keywords=[]) if function_name in _FUNCTIONS:
                return _FUNCTIONS[function_name](self.value(argument))
            case ast.Call(ast.Attribute(owner, name), arguments, keywords=[]) if name in _STRING_METHODS:
                method = getattr(self._value_as_sequence(owner), name)
                return method(*self._values(arguments))
        raise CannotEvaluate
