"""Finds the conditions in a Python file that test `torch.version.cuda`, `torch.version.hip` or `torch.__version__`.

    major = int(torch.version.cuda.split(".")[0])
    if slow or major < 12:

This gives one `VersionTest`, on line 2. Its formula (see formulas.py) is an OR with two leaves: `slow`, about which
nothing is known, and `major < 12`, which is true in the configurations with CUDA 11 or older. The steps are:

1. Jump to the next mention of a version, or of a variable that holds one, such as `major` (python_names.py).
2. Parse only the statement with that mention, because parsing whole files is slow (python_statements.py).
3. Turn each comparison into a function of the version (python_values.py).
4. Call that function for every version, to find the configurations in which it is true (tabulation.py).
"""

import ast
import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from crosswarp.preprocessor import Point
from crosswarp.rules.checked_file import CheckedFile
from crosswarp.rules.formulas import AND, EQUALITIES, NOT, OR, Formula, PartComparison, Syntax, VersionTest, mirrored
from crosswarp.rules.readers.python_names import VersionNames
from crosswarp.rules.readers.python_statements import LogicalLine, ParsedStatement, parse, statement_at
from crosswarp.rules.readers.python_values import (
    COMPARISON_SYMBOLS,
    MARKER_MAJOR,
    MARKER_MINOR,
    MARKER_VERSION,
    PYTHON_ERRORS,
    CannotEvaluate,
    read_expression,
)
from crosswarp.rules.readers.tabulation import Tabulator

_SYNTAX = Syntax("and", "or", "not ")
# A statement with none of these neither compares a version nor binds a name, and needs no parsing.
_MAY_COMPARE_OR_BIND = re.compile(r"[<>=]|\b(?:in|startswith|return|def|import|as|global)\b")
# `raise` or `sys.exit`, after any space and comments.
_STOPS_PROGRAM = re.compile(r"(?>\s|#[^\n]*+)*+(?:raise\b|sys\.exit\b)")
_LONGEST_QUOTE = 1000  # how many characters of source a finding shows, at most


def read_conditions(file: CheckedFile) -> list[VersionTest]:
    """List the conditions in the statements that mention a version."""
    text = file.data.decode("utf-8-sig", errors="replace")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    tabulator = Tabulator(file.project, mentions_torch_version="__version__" in text)
    return list(_Reader(text, tabulator).conditions())


class _Reader:
    """Scans one file from top to bottom, and turns its version tests into formulas."""

    def __init__(self, text: str, tabulator: Tabulator) -> None:
        self._text = text
        self._tabulator = tabulator
        self._names = VersionNames(text)
        self._leaf_cache: dict[tuple[object, ...], Formula] = {}
        """A cache, because test files repeat a comparison many times, and evaluating one for every version is slow."""

    def conditions(self) -> Iterator[VersionTest]:
        """Yield the conditions in each statement that mentions a version."""
        position = 0  # the offset of the first statement that has not been read
        line = 1  # the line number at `position`
        while True:
            offset = self._names.next_mention(position)
            if offset is None:
                return
            self._names.forget_out_of_scope(offset)
            statement = statement_at(self._text, position, offset)
            line += self._text.count("\n", position, statement.start)
            statement_text = self._text[statement.start : statement.end]
            parsed = parse(statement_text) if _MAY_COMPARE_OR_BIND.search(statement_text) else None
            if parsed:
                yield from self._conditions_in(parsed, statement, line)
                self._names.update(parsed.tree, statement)
            position = statement.end + 1
            line += statement_text.count("\n") + 1

    def _conditions_in(self, parsed: ParsedStatement, statement: LogicalLine, first_line: int) -> Iterator[VersionTest]:
        """Yield one statement's conditions. `first_line` is the number of the statement's first line in the file."""
        # Findings quote the lines as written. The tree's columns refer to the parsed text, which has no indent.
        written_lines = self._text[statement.start : statement.end].split("\n")
        # `ast` counts columns in UTF-8 bytes, so keep these lines as bytes.
        parsed_lines = parsed.source.encode().split(b"\n")
        # `assert major >= 12` and `if major < 12: raise ...` reject unsupported versions. They are meant to have one
        # answer on all supported versions, so they are never reported as dead.
        may_be_dead = not self._is_if_that_aborts(parsed.tree, statement)
        for condition, is_asserted in _conditions_in_tree(parsed.tree):
            source = "\n".join(written_lines[condition.lineno - 1 : condition.end_lineno]).strip()
            yield VersionTest(
                formula=self._formula(condition, parsed_lines),
                line=first_line + condition.lineno - 1,
                source=source[:_LONGEST_QUOTE],
                syntax=_SYNTAX,
                space=self._tabulator.space,
                may_be_dead=may_be_dead and not is_asserted,
            )

    def _is_if_that_aborts(self, tree: ast.Module, statement: LogicalLine) -> bool:
        """Tell whether a statement is an `if` whose body starts by raising or exiting."""
        match tree.body:
            case [ast.If(body=[ast.Raise(), *_])]:  # `if old: raise ...`, on one line
                return True
            case [ast.If(body=[ast.Pass(), *_])]:
                # `parse` adds a `pass` to an `if` whose body is on the next line. Look at the real body instead.
                return bool(_STOPS_PROGRAM.match(self._text, statement.end))
        return False

    def _formula(self, node: ast.expr, lines: list[bytes]) -> Formula:
        """Convert a condition to a formula. `lines` is the parsed statement, from which each node's text is taken.

        Whatever we can't evaluate becomes `Formula(text)`: a leaf about which nothing is known.
        """
        if node.lineno == node.end_lineno:
            text = lines[node.lineno - 1][node.col_offset : node.end_col_offset].decode()
        else:
            text = ast.unparse(node)  # puts it on one line

        if isinstance(node, ast.BoolOp):
            op = AND if isinstance(node.op, ast.And) else OR
            return Formula(text, op, tuple(self._formula(operand, lines) for operand in node.values))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return Formula(text, NOT, (self._formula(node.operand, lines),))
        if isinstance(node, ast.IfExp | ast.NamedExpr | ast.Lambda):
            return Formula(f"({text})")  # lower precedence than `or`, so a suggestion needs the parentheses
        if not _is_condition(node):
            return Formula(text)

        # The same text can mean something else once a variable is rebound, so the key includes the variables.
        key = (text, *self._names.expressions.items())
        if key not in self._leaf_cache:
            try:
                self._leaf_cache[key] = self._comparison(text, node)
            except (CannotEvaluate, *PYTHON_ERRORS):
                return Formula(text)
        return self._leaf_cache[key]

    def _comparison(self, text: str, node: ast.expr) -> Formula:
        """Make the leaf for a comparison or a `startswith`. Raises if it can't be evaluated."""
        expression = read_expression(node, self._names.expressions)
        # `torch.version.cuda is None` asks for the backend, not for its version.
        is_identity_test = isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot)
        if is_identity_test or expression.software is None:  # the second: it mentions no version
            return Formula(text)
        # Try one version first, so that an expression which can't be evaluated at all raises here.
        expression.value_for(MARKER_VERSION)

        major_or_minor = None
        if isinstance(node, ast.Compare) and type(node.ops[0]) in COMPARISON_SYMBOLS:
            sides = _ComparisonSides(node, self._names)
            fix = sides.string_order_fix()
            if fix:
                # Ordering versions as strings is a bug ("9" > "12"), so the comparison is not judged as dead or alive.
                # The rule `string-version` reports it, and suggests this fix.
                return Formula(text, string_order_fix=fix)
            if len(node.ops) == 1:  # not a chain like `11 <= major < 13`
                major_or_minor = sides.major_or_minor_comparison()

        def evaluate(version: Point | None) -> bool | None:
            """Give the answer for a version, or for a torch without this toolkit (None). Return None for an error."""
            try:
                return bool(expression.value_for(version))
            except PYTHON_ERRORS:
                return None

        leaf = self._tabulator.make_leaf(text, expression.software, evaluate)
        return replace(leaf, major_or_minor=major_or_minor)


class _ComparisonSides:
    """Shows what a comparison compares, by evaluating both its sides for the made-up version 71.83 (MARKER_VERSION).

    The side with the version is put on the left. So `4 <= minor` gives 83 and 4, which shows that the minor is compared
    with a number. `torch.version.cuda < "12.4"` gives "71.83" and "12.4", which shows that two strings are compared.
    """

    def __init__(self, node: ast.Compare, names: VersionNames) -> None:
        left = node.left
        right = node.comparators[0]
        self._op = COMPARISON_SYMBOLS[type(node.ops[0])]
        if not read_expression(left, names.expressions).mentions_version:
            left, right = right, left
            self._op = mirrored(self._op)
        self._left_text = ast.unparse(left)
        self._left_value = read_expression(left, names.expressions).value_for(MARKER_VERSION)
        self._right_value = read_expression(right, names.expressions).value_for(MARKER_VERSION)

    def string_order_fix(self) -> str | None:
        """If the comparison orders versions as strings, return the corrected comparison, else None.

        `cuda < "12.4"` gives `Version(cuda) < Version("12.4")`.
        """
        if self._op in EQUALITIES:
            return None  # `==` and `!=` work on strings
        bound = _as_version_text(self._right_value)
        compares_strings = bound and _as_version_text(self._left_value)
        if not compares_strings:
            return None
        left = self._left_text
        if not isinstance(self._left_value, str):  # a list or a tuple, such as `cuda.split(".")`
            left = f'".".join({left})'
        return f'Version({left}) {self._op} Version("{bound}")'

    def major_or_minor_comparison(self) -> PartComparison | None:
        """If only the major or only the minor is compared with an integer, as in `minor >= 4`, describe that."""
        # `type` is used because `isinstance` would accept a bool too.
        if type(self._left_value) is not int or type(self._right_value) is not int:
            return None
        if self._left_value not in (MARKER_MAJOR, MARKER_MINOR):
            return None
        return PartComparison(self._left_text, self._left_value == MARKER_MINOR, self._op, self._right_value)


def _conditions_in_tree(tree: ast.Module) -> Iterator[tuple[ast.expr, bool]]:
    """Yield each whole condition in a statement, from left to right, and whether it is in an `assert`.

    `f(a < b) and c > d` has two: the whole `and`, and `a < b`. `c > d` is not yielded, since it is a part of the `and`.
    """
    for statement in tree.body:  # `a; b` is one logical line with two statements
        # A stack takes the place of recursion, since a long sum makes a very deep tree.
        pending: list[tuple[ast.AST, bool]] = [(statement, False)]
        while pending:
            node, is_asserted = pending.pop()
            if isinstance(node, ast.Assert):
                is_asserted = True
            search_below = [node]
            if isinstance(node, ast.expr) and _is_condition(node):
                yield node, is_asserted
                # Skip the operands themselves, which belong to this condition, and search their children.
                search_below = list(_operands(node))
            children: list[ast.AST] = []
            for parent in search_below:
                children += ast.iter_child_nodes(parent)
            pending += [(child, is_asserted) for child in reversed(children)]


def _is_condition(node: ast.expr) -> bool:
    """Tell whether a node is a comparison, an `and`, `or` or `not`, or a call of `startswith`."""
    match node:
        case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()) | ast.Call(func=ast.Attribute(attr="startswith")):
            return True
    return False


def _operands(node: ast.expr) -> Iterator[ast.expr]:
    """Yield what a condition joins with `and`, `or` and `not`: for `a and not (b or c)`, that is a, b and c."""
    if isinstance(node, ast.BoolOp):
        for operand in node.values:
            yield from _operands(operand)
    elif isinstance(node, ast.UnaryOp):
        yield from _operands(node.operand)
    else:
        yield node


def _as_version_text(value: object) -> str | None:
    """Return the version in a string such as "12.4" or a list such as ["12", "4"]. Return None for other values."""
    pieces: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    if pieces and all(isinstance(piece, str) and piece[:1].isdigit() for piece in pieces):
        return ".".join(pieces)
    return None
