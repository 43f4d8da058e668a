"""Reads Python's tests of `torch.version.cuda`, `torch.version.hip` and `torch.__version__`.

For speed, the reader jumps from one mention of a version to the next, and parses only the statement that holds it.
Each test becomes a formula (see formulas.py). PROBE is a made-up version, which shows what an expression computes.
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
    PROBE,
    PROBE_MAJOR,
    PROBE_MINOR,
    PYTHON_ERRORS,
    CannotEvaluate,
    read_expression,
)
from crosswarp.rules.readers.trials import Trials

_SYNTAX = Syntax("and", "or", "not ")
# A statement with none of these neither compares a version nor binds a name, and needs no parsing.
_MAY_COMPARE_OR_BIND = re.compile(r"[<>=]|\b(?:in|startswith|return|def|import|as|global)\b")
# `raise` or `sys.exit`, after any space and comments.
_STOPS_PROGRAM = re.compile(r"(?>\s|#[^\n]*+)*+(?:raise\b|sys\.exit\b)")
_LONGEST_QUOTE = 1000  # how many characters of source a finding shows, at most


def read_conditions(file: CheckedFile) -> list[VersionTest]:
    """List the tests in the statements that mention a version."""
    text = file.data.decode("utf-8-sig", errors="replace")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    trials = Trials(file.project, tests_torch="__version__" in text)
    return list(_Reader(text, trials).conditions())


class _Reader:
    """Scans one file from top to bottom, and turns its version tests into formulas."""

    def __init__(self, text: str, trials: Trials) -> None:
        self._text = text
        self._trials = trials
        self._names = VersionNames(text)
        self._comparisons: dict[tuple[object, ...], Formula] = {}
        """A cache, because test files repeat a comparison many times, and evaluating one for every version is slow."""

    def conditions(self) -> Iterator[VersionTest]:
        position = 0
        line = 1
        while True:
            offset = self._names.next_mention(position)
            if offset is None:
                return
            self._names.move_to(offset)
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
        written_lines = self._text[statement.start : statement.end].split("\n")
        # `ast` counts columns in UTF-8 bytes, so keep these lines as bytes.
        parsed_lines = parsed.source.encode().split(b"\n")
        may_be_dead = not self._enforces_support(parsed.tree, statement)
        for test, is_asserted in _tests_in(parsed.tree):
            source = "\n".join(written_lines[test.lineno - 1 : test.end_lineno]).strip()
            yield VersionTest(
                formula=self._formula(test, parsed_lines),
                line=first_line + test.lineno - 1,
                source=source[:_LONGEST_QUOTE],
                syntax=_SYNTAX,
                space=self._trials.space,
                may_be_dead=may_be_dead and not is_asserted,
            )

    def _enforces_support(self, tree: ast.Module, statement: LogicalLine) -> bool:
        """Tell whether a statement is an `if` that raises or exits. Such a test is never reported as dead."""
        match tree.body:
            case [ast.If(body=[ast.Raise(), *_])]:
                return True
            case [ast.If(body=[ast.Pass(), *_])]:
                # `parse` added this `pass`. The real body is on the next line.
                return bool(_STOPS_PROGRAM.match(self._text, statement.end))
        return False

    def _formula(self, node: ast.expr, lines: list[bytes]) -> Formula:
        """Convert a test. Whatever we can't evaluate becomes a leaf about which nothing is known."""
        if node.lineno == node.end_lineno:
            text = lines[node.lineno - 1][node.col_offset : node.end_col_offset].decode()
        else:
            text = ast.unparse(node)

        if isinstance(node, ast.BoolOp):
            op = AND if isinstance(node.op, ast.And) else OR
            return Formula(text, op, tuple(self._formula(operand, lines) for operand in node.values))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return Formula(text, NOT, (self._formula(node.operand, lines),))
        if isinstance(node, ast.IfExp | ast.NamedExpr | ast.Lambda):
            return Formula(f"({text})")  # lower precedence than `or`, so a suggestion needs the parentheses
        if not _is_test(node):
            return Formula(text)

        # The same text can mean something else once a variable is rebound, so the key includes the variables.
        key = (text, *self._names.values.items())
        if key not in self._comparisons:
            try:
                self._comparisons[key] = self._comparison(text, node)
            except (CannotEvaluate, *PYTHON_ERRORS):
                return Formula(text)
        return self._comparisons[key]

    def _comparison(self, text: str, node: ast.expr) -> Formula:
        """Make the leaf for a comparison or a `startswith`. Raises if it can't be evaluated."""
        expression = read_expression(node, self._names.values)
        # `torch.version.cuda is None` asks for the backend, not for its version.
        is_identity_test = isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot)
        if not expression.product or is_identity_test:
            return Formula(text)
        expression.value_for(PROBE)  # raise now if the expression can't be evaluated at all

        part = None
        if isinstance(node, ast.Compare) and type(node.ops[0]) in COMPARISON_SYMBOLS:
            sides = _Sides(node, self._names)
            as_versions = sides.as_versions()
            if as_versions:
                return Formula(text, as_versions=as_versions)
            if len(node.ops) == 1:
                part = sides.part()

        def evaluate(version: Point | None) -> bool | None:
            try:
                return bool(expression.value_for(version))
            except PYTHON_ERRORS:
                return None

        return replace(self._trials.leaf(text, expression.product, evaluate), part=part)


class _Sides:
    """The two sides of a comparison, swapped if needed to put the version on the left, and evaluated for PROBE."""

    def __init__(self, node: ast.Compare, names: VersionNames) -> None:
        left = node.left
        right = node.comparators[0]
        self._op = COMPARISON_SYMBOLS[type(node.ops[0])]
        if not read_expression(left, names.values).product:
            left, right = right, left
            self._op = mirrored(self._op)
        self._left_text = ast.unparse(left)
        self._left = read_expression(left, names.values).value_for(PROBE)
        self._right = read_expression(right, names.values).value_for(PROBE)

    def as_versions(self) -> str | None:
        """If the comparison orders strings, rewrite it to order versions."""
        bound = _version_in_strings(self._right)
        if self._op in EQUALITIES or not bound or not _version_in_strings(self._left):
            return None
        left = self._left_text
        if not isinstance(self._left, str):
            left = f'".".join({left})'
        return f'Version({left}) {self._op} Version("{bound}")'

    def part(self) -> PartComparison | None:
        """Describe the comparison, if it is one of just the major or just the minor with an integer."""
        if type(self._left) is not int or type(self._right) is not int:
            return None
        if self._left not in (PROBE_MAJOR, PROBE_MINOR):
            return None
        return PartComparison(self._left_text, self._left == PROBE_MINOR, self._op, self._right)


def _tests_in(tree: ast.Module) -> Iterator[tuple[ast.expr, bool]]:
    """Yield each whole test in a statement, from left to right, and whether it is in an `assert`."""
    for statement in tree.body:  # `a; b` is one logical line with two statements
        # A stack takes the place of recursion, since a long sum makes a very deep tree.
        pending: list[tuple[ast.AST, bool]] = [(statement, False)]
        while pending:
            node, is_asserted = pending.pop()
            if isinstance(node, ast.Assert):
                is_asserted = True
            parents = [node]
            if isinstance(node, ast.expr) and _is_test(node):
                yield node, is_asserted
                # The operands of `and`, `or` and `not` belong to this test, so look for more tests only inside them.
                parents = list(_operands(node))
            children: list[ast.AST] = []
            for parent in parents:
                children += ast.iter_child_nodes(parent)
            pending += [(child, is_asserted) for child in reversed(children)]


def _is_test(node: ast.expr) -> bool:
    match node:
        case ast.Compare() | ast.BoolOp() | ast.UnaryOp(op=ast.Not()) | ast.Call(func=ast.Attribute(attr="startswith")):
            return True
    return False


def _operands(node: ast.expr) -> Iterator[ast.expr]:
    """Yield what a test joins with `and`, `or` and `not`."""
    if isinstance(node, ast.BoolOp):
        for operand in node.values:
            yield from _operands(operand)
    elif isinstance(node, ast.UnaryOp):
        yield from _operands(node.operand)
    else:
        yield node


def _version_in_strings(value: object) -> str | None:
    """Return the version in a string such as "12.4" or a list such as ["12", "4"]. Return None for other values."""
    pieces: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    if pieces and all(isinstance(piece, str) and piece[:1].isdigit() for piece in pieces):
        return ".".join(pieces)
    return None
