"""Condition 4's second half: a revert that passes by taking the failing test away has fixed nothing."""

import ast
import posixpath
import re
import warnings
from collections.abc import Callable, Sequence

from crosswarp.checks.explain.cause import Cause
from crosswarp.triage.model import Condition, Rule, State

Versions = Callable[[str], tuple[bytes | None, bytes | None]]
"""A file at HEAD, and on reverted HEAD."""

_TEST_WORD = re.compile(
    r"(?<![a-z])(?:(?:conf|py|unit|g)?test(?:s|ing|data)?|specs?|checks?|bench(?:marks?)?)(?![a-z])"
)
_MODULE = re.compile(r"test_.*\.py|.*_test\.py")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def objection(cause: Cause, command: str, changed: Sequence[str], versions: Versions) -> Condition | None:
    """`changed` are the step's inputs that the revert changes. None if the failing test is as it was."""
    file, _, name = (cause.test or "").partition("::")
    named = {posixpath.normpath(word) for word in re.findall(r"[\w./+-]+", command)}
    own = [path for path in changed if file and f"/{path}".endswith(f"/{posixpath.normpath(file)}")]
    tests = [path for path in changed if path in named or path in own or _is_test(path)]
    if not tests:
        return None
    test = cause.test or "the failing test"
    if len(tests) == len(changed):
        return _fails(f"the revert changes nothing but tests ({tests[0]}), so it would only remove or weaken {test}")
    if not name:
        if blamed := own or [path for path in tests if path == cause.file]:
            return _fails(f"the revert changes {blamed[0]}, which holds the failing test")
        return _unsure(f"the revert changes {tests[0]}, and the log doesn't say which test failed")
    names = name.partition("[")[0].split("::")
    for path in own:
        before, after = (_definition(source, names) for source in versions(path))
        if before is None or before != after:
            return _fails(f"the revert {'changes' if after else 'removes'} the failing test, {test}")
    for path in tests:
        is_other_module = path not in own and _MODULE.fullmatch(posixpath.basename(path))
        if not is_other_module and (path not in own or len({_footing(source, names) for source in versions(path)}) > 1):
            return _unsure(f"the revert changes {path}, which may decide whether {test} runs, or what it expects")
    return None


def _is_test(path: str) -> bool:
    return bool(_TEST_WORD.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", path).lower()))


def _fails(evidence: str) -> Condition:
    return Condition(Rule.FIXES, State.FAILS, evidence)


def _unsure(evidence: str) -> Condition:
    return Condition(Rule.FIXES, State.UNKNOWN, evidence)


def _statements(source: bytes | None) -> list[ast.stmt] | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source or b"").body
    except (SyntaxError, ValueError):
        return None


def _definition(source: bytes | None, names: Sequence[str]) -> str | None:
    """The test with its decorators, and those of the classes around it."""
    body, decorators = _statements(source) or [], []
    for name in names:
        if not (found := [node for node in body if isinstance(node, _DEFINITIONS) and node.name == name]):
            return None
        body = found[-1].body
        decorators += found[-1].decorator_list
    return "\n".join(map(ast.dump, (*decorators, *body)))


def _footing(source: bytes | None, names: Sequence[str]) -> tuple[str, ...]:
    """What the test rests on in its own module: marks, and the constants, helpers and fixtures that it reaches."""
    body = _statements(source) or []
    for node in body:
        if isinstance(node, ast.ClassDef) and node.name == names[0]:
            body = [*(other for other in body if other is not node), *node.body]
    used, reached = {*names, "pytestmark", "pytest_generate_tests", "setUp", "setup_method"}, []
    while new := [node for node in body if node not in reached and _binds(node) & used]:
        reached += new
        used |= {word for node in new for word in re.findall(r"\w+", ast.unparse(node))}
    return tuple(sorted(map(ast.dump, reached)))


def _binds(node: ast.stmt) -> set[str]:
    if isinstance(node, _DEFINITIONS):
        return {node.name, "pytestmark"} if "autouse" in str(list(map(ast.dump, node.decorator_list))) else {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return set()
    names = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
    if isinstance(node, ast.Assign):
        return {inner.id for target in node.targets for inner in ast.walk(target) if isinstance(inner, ast.Name)}
    return names | {"pytestmark"} if "pytest" in names else names
