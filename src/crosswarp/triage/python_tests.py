"""Extracts one test from a Python module, so that two versions of it can be compared. It runs no code.

    SIZES = [1, 2]                               a dependency of test_sum
    def close(a, b): ...                         a dependency of test_sum
    @pytest.mark.parametrize("size", SIZES)      the definition of test_sum
    def test_sum(size): assert close(size, 1)    the definition of test_sum
    def test_other(): ...                        neither

The definition and the dependencies are given as dumps of the syntax tree, so comments and layout don't count.
The parameter `test` names a test by its classes and then its function, such as `["TestGroup", "test_inner"]`.
"""

import ast
import copy
import re
import warnings
from collections.abc import Iterator, Sequence

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_AFFECTS_EVERY_TEST = "pytestmark"
"""pytest's name for the marks of a whole module. Here it also stands for whatever else acts on every test."""
# What a test depends on without naming it: the hooks of pytest and unittest, and `from x import *`.
_IMPLICIT_NAMES = {
    _AFFECTS_EVERY_TEST,
    "pytest_generate_tests",
    "setUp",
    "setUpClass",
    "setUpModule",
    "tearDown",
    "setup_method",
    "setup_function",
    "setup_class",
    "setup_module",
    "teardown_method",
    "teardown_function",
    "teardown_class",
    "teardown_module",
    "*",
}


def definition(source: bytes, test: Sequence[str]) -> str | None:
    """Dump a test's body and decorators, with those of the classes around it. None if the module doesn't define it."""
    body = _parse(source)
    decorators: list[ast.expr] = []
    for name in test:
        found = [node for node in body if isinstance(node, _DEFINITIONS) and node.name == name]
        if not found:
            return None
        node = found[-1]  # a later definition replaces an earlier one
        body = node.body
        decorators += node.decorator_list
    return "\n".join(ast.dump(part) for part in [*decorators, *body])


def dependencies(source: bytes, test: Sequence[str]) -> list[str]:
    """Dump what a test depends on in its own module: marks, and the imports, constants and helpers that it reaches."""
    return sorted(ast.dump(statement) for statement in reached_code(source, test))


def reached_code(source: bytes, test: Sequence[str]) -> list[ast.stmt]:
    """List a test's own statement, and those of its module that it depends on. With no test named, list all."""
    if not test:
        return _parse(source)
    unreached: list[ast.stmt] = []
    for statement in _parse(source):
        unreached += _split_into_parts(statement, test)

    # Start from the test's name. Add each statement that defines a name in use,
    # then the names that it uses, and so on.
    used_names = {*test, *_IMPLICIT_NAMES}
    reached: list[ast.stmt] = []
    while True:
        newly_reached = [statement for statement in unreached if _names_affected(statement) & used_names]
        if not newly_reached:
            return reached
        for statement in newly_reached:
            unreached.remove(statement)
            reached.append(statement)
            # Take every word, since a fixture may be named in a string.
            used_names.update(re.findall(r"\w+", ast.unparse(statement)))


def defines(source: bytes, name: str) -> bool:
    """Tell whether a module defines this name itself, rather than importing it."""
    non_imports = [statement for statement in _parse(source) if not isinstance(statement, ast.Import | ast.ImportFrom)]
    return any(name in _names_affected(statement) for statement in non_imports)


def function_at(source: bytes, line: int) -> list[str]:
    """Name the function that contains a line, as in `["TestGroup", "test_inner"]`. Empty if no function does."""
    names = []
    body = _parse(source)
    while True:
        enclosing = [node for node in body if node.lineno <= line <= (node.end_lineno or node.lineno)]
        if not enclosing or not isinstance(enclosing[0], _DEFINITIONS):
            return []
        names.append(enclosing[0].name)
        if not isinstance(enclosing[0], ast.ClassDef):
            return names
        body = enclosing[0].body


def _parse(source: bytes) -> list[ast.stmt]:
    """List a module's statements. The list is empty if the module can't be parsed."""
    try:
        with warnings.catch_warnings(action="ignore"):  # such as for a bad escape in the user's code
            return ast.parse(source).body
    except (SyntaxError, ValueError):
        return []


def _split_into_parts(statement: ast.stmt, test: Sequence[str]) -> Iterator[ast.stmt]:
    """Split an import into its names, and the test's class into its members, since the test may not use them all."""
    if isinstance(statement, ast.Import | ast.ImportFrom):
        for alias in statement.names:
            single_import = copy.copy(statement)
            single_import.names = [alias]
            yield single_import
    elif isinstance(statement, ast.ClassDef) and statement.name in test:
        # The class without its body: its bases and decorators affect every test in it.
        heading = copy.copy(statement)
        heading.body = []
        yield heading
        for member in statement.body:
            yield from _split_into_parts(member, test)
    else:
        yield statement


def _names_affected(statement: ast.stmt) -> set[str]:
    """List the names that a statement defines, or may change."""
    if isinstance(statement, _DEFINITIONS):
        # pytest runs a fixture with `autouse=True` for every test, though no test names it.
        is_autouse_fixture = any("autouse" in ast.dump(decorator) for decorator in statement.decorator_list)
        if is_autouse_fixture:
            return {statement.name, _AFFECTS_EVERY_TEST}
        return {statement.name}

    names = set()
    if isinstance(statement, ast.Import | ast.ImportFrom):
        for alias in statement.names:
            package, _, _ = alias.name.partition(".")  # `import a.b` defines `a`
            names.add(alias.asname or package)
    elif isinstance(statement, ast.Assign):
        for target in statement.targets:
            names |= _names_in(target)
    else:
        # Any other statement may change whatever it mentions, as `SIZES.append(3)` does.
        names = _names_in(statement)
        if "pytest" in names:  # such as pytest.importorskip("torch")
            names.add(_AFFECTS_EVERY_TEST)
    return names


def _names_in(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
