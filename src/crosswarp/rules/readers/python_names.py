"""Tracks the variables and functions in a Python file that hold a version.

After `major, minor = torch.version.cuda.split(".")`, a test of `major` is a version test too. A variable is tracked to
the end of the block that assigns it, or until it is assigned again. A function that only returns a version is tracked
to the end of the file, under a name with parentheses, such as `cuda_version()`.
"""

import ast
import re
from functools import cache

from crosswarp.rules.readers.python_statements import LogicalLine, block_end
from crosswarp.rules.readers.python_values import (
    MARKER_VERSION,
    PYTHON_ERRORS,
    CannotEvaluate,
    VersionExpression,
    read_expression,
)

# The start of `torch.version.cuda` or `torch.version.hip`, or `torch.__version__`.
_TORCH_VERSION = re.compile(r"torch\.(?:version\.|__version__)")
# `def cuda_version():`, any blank lines, and the indent of the function's body.
_FUNCTION_WITHOUT_PARAMETERS = re.compile(r"def (?P<name>\w+)\(\)[^\n]*\n(?:[ \t]*\n)*(?P<indent>[ \t]*)")
# A `return`, or a line with no indent, which ends the function.
_LEAVES_FUNCTION = re.compile(r"\breturn\b|\n\S")
_MAX_NAMES = 50  # a limit on tracked names, because each costs one regex search for every statement that is read


class VersionNames:
    """The names that hold a version at the reader's current position in a file."""

    def __init__(self, text: str) -> None:
        self.expressions: dict[str, VersionExpression] = {}
        """The expression that each tracked name stands for."""
        self._text = text
        self._tracked_until: dict[str, int] = {}
        """The offset up to which each name is tracked."""

    def next_mention(self, position: int) -> int | None:
        """Find the next offset where one of torch's version attributes, or one of these names, is written."""
        match = _TORCH_VERSION.search(self._text, position)
        nearest = match.start() if match else None
        for name in self.expressions:
            word = name.removesuffix("()")
            limit = self._tracked_until[name]
            # Only a mention before the nearest one so far matters, so the search can stop there.
            if nearest is not None:
                limit = min(limit, nearest + len(word))
            # Match the word, but not as an attribute or the suffix of a longer name. The lookbehind comes last,
            # because a regex that starts with literal text is much faster.
            match = re.compile(rf"{word}\b(?<![\w.]{word})").search(self._text, position, limit)
            if match:
                nearest = match.start()
        return nearest

    def forget_out_of_scope(self, offset: int) -> None:
        """Forget the names whose block has ended by this offset."""
        self.expressions = {
            name: value for name, value in self.expressions.items() if self._tracked_until[name] > offset
        }

    def update(self, tree: ast.Module, statement: LogicalLine) -> None:
        """Start tracking the names to which a statement assigns a version, and drop the other names that it rebinds."""
        try:
            bindings = self._bindings(tree, statement)
        except CannotEvaluate:
            bindings = {}
        for name in _names_bound(tree):
            self.expressions.pop(name, None)
        for name, expression in bindings.items():
            if len(self.expressions) >= _MAX_NAMES or not _holds_version(expression):
                continue
            # Without the cache, a chain like `b = a + a; c = b + b; ...` would take exponential time to evaluate.
            self.expressions[name] = VersionExpression(expression.software, cache(expression.value_for))
            if name.endswith("()"):  # a top-level function is visible in the rest of the file
                self._tracked_until[name] = len(self._text)
            else:
                self._tracked_until[name] = block_end(self._text, statement)

    def _bindings(self, tree: ast.Module, statement: LogicalLine) -> dict[str, VersionExpression]:
        """Map each name that a statement sets to its new value.

        Three forms are understood: `cuda = ...` (with or without a type), `major, minor = ...`, and the `return ...` of
        a function such as `def cuda_version():`, which sets the name `cuda_version()`.
        """
        match tree.body:
            case [ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value)]:
                return {name: read_expression(value, self.expressions)}
            case [ast.Assign([ast.Tuple(targets)], value)]:
                return _unpacked(targets, read_expression(value, self.expressions))
            case [ast.Return(ast.expr() as value)]:
                function = self._function_ending_in(statement)
                if function:
                    return {f"{function}()": read_expression(value, self.expressions)}
        return {}

    def _function_ending_in(self, statement: LogicalLine) -> str | None:
        """Name the function whose value this `return` statement always gives, or return None.

        The function must be at the top level and have no parameters. The statement must be its first `return`, and not
        be nested in an `if` or another block.
        """
        function_start = self._text.rfind("\ndef ", 0, statement.start) + 1
        before = self._text[function_start : statement.start]
        # Append the statement's indent, because the regex needs it if the `return` is the body's first line.
        head = _FUNCTION_WITHOUT_PARAMETERS.match(before + " " * statement.indent)
        if not head or _LEAVES_FUNCTION.search(before):
            return None
        is_nested = len(head["indent"]) != statement.indent
        return None if is_nested else head["name"]


def _unpacked(targets: list[ast.expr], whole: VersionExpression) -> dict[str, VersionExpression]:
    """Map the names in `major, minor, *rest = whole` to their items. Stop at the first target that is no plain name."""
    bindings = {}
    for index, target in enumerate(targets):
        if not isinstance(target, ast.Name):
            break
        bindings[target.id] = _item(whole, index)
    return bindings


def _item(whole: VersionExpression, index: int) -> VersionExpression:
    return VersionExpression(whole.software, lambda version: whole.value_for(version)[index])


def _names_bound(tree: ast.Module) -> list[str]:
    """List the names that a statement assigns, deletes, imports or takes as parameters."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.append(node.id)
        elif isinstance(node, ast.arg):
            names.append(node.arg)
        elif isinstance(node, ast.alias):
            names.append(node.asname or node.name)
    return names


def _holds_version(expression: VersionExpression) -> bool:
    """Tell whether a value is a version or a part of one, and so is worth tracking.

    A bool is not. In `is_new = major >= 12`, the comparison is judged on that line, and not at each use of `is_new`.
    """
    if not expression.mentions_version:
        return False
    try:
        # Only the value's type matters, so any version would do here.
        return not isinstance(expression.value_for(MARKER_VERSION), bool)
    except (CannotEvaluate, *PYTHON_ERRORS):
        return False
