"""Detects reverts that change what a Python test checks, without touching the test or keeping it from running.

    def test_scale():
        for dtype in ops.DTYPES:             `DTYPES` decides which cases are checked
            assert error(dtype) < ATOL       `ATOL` decides how strictly

If the culprit added fp8 to `DTYPES`, or tightened `ATOL`, the test passes on the revert under the same name, and the
bug is still there. So the names in a test's loops, conditions and tolerances are looked up in what the revert changes.
A change to the definition of such a name is called a *steering change*.
"""

import ast
import re
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from crosswarp.triage import python_tests
from crosswarp.triage.drivers import FileVersions, ReadVersions

# The keyword arguments that hold a tolerance, as in `allclose(a, b, atol=X)` and `approx(a, rel=X)`.
_TOLERANCE_KEYWORD = re.compile(r"\w*tol(erance)?|rel|abs|eps|delta|places|decimal")
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
# The start of a subtest, in unittest and in pytest.
_SUBTEST = re.compile(r"\.subTest\(|\bsubtests\.test\(")


class PythonTest(NamedTuple):
    """Where a failing test is defined."""

    path: str
    names: Sequence[str]
    """The test's classes, and then its function. It is empty if it is not known which test of the module failed."""


def find_steering_change(test: PythonTest, changed_files: Sequence[str], read: ReadVersions) -> str | None:
    """Say how the revert may change which cases a test checks, or how strictly. None if there is no sign of that."""
    # Collect the names that steer the test. In the example above, they include `DTYPES` and `ATOL`.
    code = python_tests.reached_code(read(test.path).at_head, test.names)
    case_names = _names_behind(list(_case_selectors(code)), code)
    tolerance_names = _names_behind(list(_tolerances(code)), code)

    for path in changed_files:
        # A change to the test's own module is `test_removal`'s job.
        if path == test.path or not path.endswith(".py"):
            continue
        for name in sorted(case_names | tolerance_names):
            if _changes_definition(name, read(path)):
                return f"the revert changes {name} in {path}, which decides what a test in {test.path} checks"

    # A runner reports a test, but not its subtests. If the test loops over something imported, such as a list from a
    # compiled extension, the revert may drop the failing subtest with no change that the loop above could see.
    has_subtests = any(_SUBTEST.search(ast.unparse(statement)) for statement in code)
    imported_case_names = sorted(case_names & _imported_names(code))
    if test.names and has_subtests and imported_case_names:
        return (
            f"the subtests of {test.names[-1]} depend on {imported_case_names[0]}, so the failing one may not run on "
            "reverted HEAD; parametrise the test, so that each case has a result"
        )
    return None


def _nodes(code: Sequence[ast.stmt]) -> Iterator[ast.AST]:
    for statement in code:
        yield from ast.walk(statement)


def _case_selectors(code: Sequence[ast.stmt]) -> Iterator[ast.expr]:
    """Yield the expressions that decide which parts of the code run: what it loops over, and its conditions."""
    for node in _nodes(code):
        if isinstance(node, ast.For | ast.AsyncFor):
            yield node.iter
        elif isinstance(node, ast.comprehension):
            yield node.iter
            yield from node.ifs
        elif isinstance(node, ast.If | ast.IfExp | ast.While) and not _is_manual_assertion(node):
            yield node.test


def _is_manual_assertion(node: ast.AST) -> bool:
    """Tell whether a statement is an `if` that acts as an assertion, such as `if wrong: self.fail()`.

    Its condition tests the product, and selects no case. An `if` that raises SkipTest does select one.
    """
    if not isinstance(node, ast.If) or node.orelse:
        return False
    last_statement = ast.unparse(node.body[-1])
    if "skip" in last_statement.lower():
        return False
    return last_statement.startswith("raise") or ".fail(" in last_statement


def _tolerances(code: Sequence[ast.stmt]) -> Iterator[ast.expr]:
    """Yield the expressions that bound an error: `ATOL` in `error < ATOL`, in `atol=ATOL` and in `assertLess`."""
    for node in _nodes(code):
        if isinstance(node, ast.keyword) and _TOLERANCE_KEYWORD.fullmatch(node.arg or ""):
            yield node.value
        elif isinstance(node, ast.Compare) and isinstance(node.ops[-1], _ORDERINGS):
            yield node.comparators[-1]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).startswith(
            ("self.assertLess", "self.assertGreater")
        ):
            yield from node.args[1:2]  # the second argument is the bound


def _names_behind(expressions: list[ast.expr], code: Sequence[ast.stmt]) -> set[str]:
    """List the names and attributes that these expressions depend on, following assignments and imports.

    After `cases = ops.DTYPES`, the expression `cases` gives the names `cases`, `ops` and `DTYPES`.
    """
    names: set[str] = set()
    while expressions:
        expression = expressions.pop()
        if _has_fixed_length(expression):  # `for op in (ops.add, ops.mul)` has two cases, whatever the revert does
            continue
        new_names = _names_and_attributes(expression) - names
        names |= new_names
        expressions += _values_given_to(new_names, code)
    return names


def _has_fixed_length(expression: ast.expr) -> bool:
    """Tell whether it is a list, tuple or set literal, so that a loop over it always has the same number of cases."""
    if not isinstance(expression, ast.Tuple | ast.List | ast.Set):
        return False
    return not any(isinstance(item, ast.Starred) for item in expression.elts)


def _names_and_attributes(expression: ast.expr) -> set[str]:
    names = set()
    for node in ast.walk(expression):
        if isinstance(node, ast.Name) and node.id != "self":
            names.add(node.id)
        elif isinstance(node, ast.Attribute):
            names.add(node.attr)
    return names


def _values_given_to(names: set[str], code: Sequence[ast.stmt]) -> Iterator[ast.expr]:
    """Yield what these names stand for: by an assignment, by `import x as name`, or as a helper's return value."""
    for node in _nodes(code):
        if isinstance(node, ast.Assign):
            if any(names & _names_and_attributes(target) for target in node.targets):
                yield node.value
        elif isinstance(node, ast.AnnAssign):
            if node.value and names & _names_and_attributes(node.target):
                yield node.value
        elif isinstance(node, ast.alias) and node.asname in names:
            yield ast.Name(node.name)
        elif isinstance(node, ast.FunctionDef) and node.name in names:
            for inner in ast.walk(node):
                if isinstance(inner, ast.Return) and inner.value:
                    yield inner.value


def _imported_names(code: Sequence[ast.stmt]) -> set[str]:
    """List the names that the code imports from outside the standard library."""
    names = set()
    for node in _nodes(code):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        for alias in node.names:
            module = alias.name
            if isinstance(node, ast.ImportFrom):
                module = node.module or ""
            if module.partition(".")[0] not in sys.stdlib_module_names:
                names.add(alias.asname or alias.name.partition(".")[0])
    return names


def _changes_definition(name: str, module: FileVersions) -> bool:
    """Tell whether a module defines a name, and the revert changes that definition or anything that it uses."""
    if not python_tests.defines(module.at_head, name):
        return False
    return python_tests.dependencies(module.at_head, [name]) != python_tests.dependencies(module.on_revert, [name])
