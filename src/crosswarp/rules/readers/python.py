"""Python's tests of `torch.version.cuda`, `torch.version.hip` and `torch.__version__`, parsed or not."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from crosswarp.findings import Finding
from crosswarp.preprocessor.axes import Point
from crosswarp.preprocessor.project import Project
from crosswarp.rules.formulas import Formula, Language, Part, mirrored
from crosswarp.rules.places import Place
from crosswarp.rules.readers import statements
from crosswarp.rules.readers.expressions import FAILURES, SYMBOLS, Unknown, Value, read
from crosswarp.rules.readers.judgement import review
from crosswarp.rules.readers.statements import Statement
from crosswarp.rules.readers.trials import as_strings, trials

_PYTHON = Language("and", "or", "not ")
_SEED = r"torch\.(?:version\.|__version__)"
_STOPS = re.compile(r"(?>\s|#[^\n]*+)*+(?:raise\b|sys\.exit\b)")
# A line that neither compares a version nor gives one a name needs no parsing.
_MAY_MATTER = re.compile(r"[<>=]|\b(?:in|startswith|return|def|import|as|global)\b")
_PROBE = (71, 83, 0)
"""A version whose major and minor can be told apart."""
_QUOTED = 1000
_MOST_NAMES = 50


def findings(project: Project, path: str, data: bytes) -> Iterator[Finding]:
    text = data.decode("utf-8-sig", errors="replace")
    return _Reader(project, path, re.sub(r"\r\n?", "\n", text) if "\r" in text else text).findings()


class _Reader:
    """Goes down a file from one mention of a version to the next, and follows the names that are given to one."""

    def __init__(self, project: Project, path: str, text: str) -> None:
        self.path, self.text = path, text
        self.tried = trials(project, torch="__version__" in text)
        self.names: dict[str, tuple[str, Value]] = {}
        self.ends: dict[str, int] = {}
        """A name is followed to the end of the block that binds it, or until it is bound again."""
        self.lines: list[bytes] = []
        """Of the statement at hand, as its tree counts them."""
        self._seen: dict[tuple[object, ...], Formula] = {}

    def findings(self) -> Iterator[Finding]:
        text, position, line = self.text, 0, 1
        while (offset := self._next_mention(position)) is not None:
            statement = statements.statement_at(text, position, offset)
            line += text.count("\n", position, statement.start)
            self.names = {name: value for name, value in self.names.items() if self.ends[name] > offset}
            written = text[statement.start : statement.end]
            if _MAY_MATTER.search(written) and (parsed := statements.parse(written)):
                tree, self.lines = parsed[0], parsed[1].encode().split(b"\n")
                yield from self._review(tree, statement, line)
                self._bind(tree, statement)
            position = statement.end + 1
            line += written.count("\n") + 1

    def _next_mention(self, position: int) -> int | None:
        found = match.start() if (match := re.compile(_SEED).search(self.text, position)) else None
        for name in self.names:
            word = name.removesuffix("()")
            limit = self.ends[name] if found is None else min(self.ends[name], found + len(word))
            if match := re.compile(rf"{word}\b(?<![\w.]{word})").search(self.text, position, limit):
                found = match.start()
        return found

    def _review(self, tree: ast.Module, statement: Statement, line: int) -> Iterator[Finding]:
        lines = self.text[statement.start : statement.end].split("\n")
        pending: list[tuple[ast.AST, bool]] = [(tree, False)]
        while pending:
            node, enforces = pending.pop()
            if isinstance(node, ast.If):
                is_bare = isinstance(node.body[0], ast.Pass) and _STOPS.match(self.text, statement.end)
                enforces = bool(is_bare) or isinstance(node.body[0], ast.Raise)
            children = list(ast.iter_child_nodes(node))
            if isinstance(node, ast.expr) and _is_test(node):
                formula = self._formula(node)
                source = "\n".join(lines[node.lineno - 1 : node.end_lineno]).strip()[:_QUOTED]
                place = Place(self.path, line + node.lineno - 1, source)
                yield from review(formula, place, self.tried.space, _PYTHON, enforces=enforces)
                children = [child for operand in _operands(node) for child in ast.iter_child_nodes(operand)]
            pending += [(child, enforces or isinstance(node, ast.Assert)) for child in reversed(children)]

    def _formula(self, node: ast.expr) -> Formula:
        written = self.lines[node.lineno - 1][node.col_offset : node.end_col_offset]
        text = written.decode() if node.lineno == node.end_lineno else ast.unparse(node)
        if isinstance(node, ast.BoolOp):
            return Formula(text, "&&" if isinstance(node.op, ast.And) else "||", tuple(map(self._formula, node.values)))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return Formula(text, "!", (self._formula(node.operand),))
        if _is_test(node):
            with suppress(Unknown, *FAILURES):
                if (key := (text, *self.names.items())) not in self._seen:
                    self._seen[key] = self._comparison(text, node)
                return self._seen[key]
        return Formula(f"({text})" if isinstance(node, ast.IfExp | ast.NamedExpr | ast.Lambda) else text)

    def _comparison(self, text: str, node: ast.expr) -> Formula:
        subject, value = read(node, self.names)
        if not subject or (isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Is | ast.IsNot)):
            raise Unknown
        value(_PROBE)
        part = None
        if isinstance(node, ast.Compare) and (op := SYMBOLS.get(type(node.ops[0]))):
            sides = [node.left, node.comparators[0]]
            if not read(node.left, self.names)[0]:
                sides, op = sides[::-1], mirrored(op)
            ours, other = (read(side, self.names)[1](_PROBE) for side in sides)
            name = ast.unparse(sides[0])
            if op not in ("==", "!=") and (version := _spelled(other)) and _spelled(ours):
                whole = name if isinstance(ours, str) else f'".".join({name})'
                return Formula(text, mistakes=(as_strings(text, f'Version({whole}) {op} Version("{version}")'),))
            if type(ours) is type(other) is int and ours in _PROBE[:2] and len(node.ops) == 1:
                part = Part(name, ours == _PROBE[1], op, other)

        def answer(version: Point | None) -> bool | None:
            with suppress(*FAILURES):
                return bool(value(version))
            return None

        return self.tried.leaf(text, subject, answer)._replace(part=part)

    def _bind(self, tree: ast.Module, statement: Statement) -> None:
        bound: dict[str, tuple[str, Value]] = {}
        end = statements.block_end(self.text, statement, statement.indent)
        with suppress(Unknown):
            match tree.body:
                case [ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value)]:
                    bound[name] = read(value, self.names)
                case [ast.Assign([ast.Tuple(targets)], value)]:
                    subject, whole = read(value, self.names)
                    for at, target in enumerate(targets):
                        if not isinstance(target, ast.Name):
                            break
                        bound[target.id] = subject, lambda version, at=at: whole(version)[at]  # type: ignore[misc]
                case [ast.Return(ast.expr() as value)] if function := self._sole_return_of(statement):
                    bound[f"{function}()"], end = read(value, self.names), len(self.text)
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                self.names.pop(node.id, None)
            elif isinstance(node, ast.arg | ast.alias):
                self.names.pop(node.arg if isinstance(node, ast.arg) else node.asname or node.name, None)
        for name, (subject, reading) in bound.items():
            with suppress(Unknown, *FAILURES):
                if subject and len(self.names) < _MOST_NAMES and not isinstance(reading(_PROBE), bool):
                    self.names[name], self.ends[name] = (subject, cache(reading)), end

    def _sole_return_of(self, statement: Statement) -> str | None:
        """The top-level function, with no parameters, that always ends in this `return`."""
        start = self.text.rfind("\ndef ", 0, statement.start) + 1
        body = self.text[start : statement.start]
        head = re.match(r"def (\w+)\(\)[^\n]*\n(?:[ \t]*\n)*([ \t]*)", body + " " * statement.indent)
        is_plain = head and len(head[2]) == statement.indent and not re.search(r"\breturn\b|\n\S", body)
        return head[1] if head and is_plain else None


def _is_test(node: ast.expr) -> bool:
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Attribute) and node.func.attr == "startswith"
    return isinstance(node, ast.Compare | ast.BoolOp) or (isinstance(node, ast.UnaryOp) and type(node.op) is ast.Not)


def _operands(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BoolOp):
        return [operand for value in node.values for operand in _operands(value)]
    return _operands(node.operand) if isinstance(node, ast.UnaryOp) else [node]


def _spelled(value: object) -> str | None:
    """The version that a string, or a list of strings, spells."""
    pieces: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    return ".".join(pieces) if pieces and all(isinstance(p, str) and p[:1].isdigit() for p in pieces) else None
