"""Condition 4's second half: a revert that passes by taking the failing test away has fixed nothing."""

import ast
import copy
import posixpath
import re
import warnings
from collections.abc import Callable, Iterator, Sequence

from crosswarp.checks.explain.cause import Cause
from crosswarp.triage.model import Condition, Rule, State

Versions = Callable[[str], tuple[bytes | None, bytes | None]]
"""A file at HEAD, and on reverted HEAD."""

_TEST_WORD = re.compile(
    r"(?<![a-z])(?:(?:conf|py|unit|g)?test(?:s|ing|data)?|specs?|checks?|bench(?:marks?)?)(?![a-z])"
)
_MODULE = re.compile(r"test_.*\.py|.*_test\.py")
_CONFIGURATION = re.compile(r"pyproject\.toml|setup\.cfg|tox\.ini|CMakeLists\.txt|.*\.cmake")
_SELECTION = re.compile(
    rb"^(?:\xef\xbb\xbf)?\[(?:tool[.:])?pytest.*?(?=^\[\w|\Z)"
    rb"|\b(?:add_test|set_tests_properties|gtest_\w+_tests)\s*\([^)]*\)",
    re.DOTALL | re.IGNORECASE | re.MULTILINE,
)
_HOOKS = {"pytestmark", "pytest_generate_tests", "setUp", "setUpClass", "setUpModule", "tearDown", "*"}
_HOOKS |= {f"{verb}_{scope}" for verb in ("setup", "teardown") for scope in ("method", "function", "class", "module")}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def objection(cause: Cause, command: str, changed: Sequence[str], versions: Versions) -> Condition | None:
    """`changed` are the step's inputs that the revert changes. None if the failing test is as it was."""
    return _to_tests(cause, command, changed, versions) or _to_selection(changed, versions)


def _to_selection(changed: Sequence[str], versions: Versions) -> Condition | None:
    for path in changed:
        if _CONFIGURATION.fullmatch(posixpath.basename(path)):
            before, after = (b" ".join(_SELECTION.findall(source or b"")).split() for source in versions(path))
            if before != after:
                return _unsure(f"the revert changes which tests run, or how, in {path}")
    return None


def _to_tests(cause: Cause, command: str, changed: Sequence[str], versions: Versions) -> Condition | None:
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
    """What the test rests on in its own module: marks, and the imports, constants and helpers that it reaches."""
    body = [part for node in _statements(source) or [] for part in _parts(node, names)]
    used, reached = {*names, *_HOOKS}, []
    while new := [node for node in body if node not in reached and _binds(node) & used]:
        reached += new
        used |= {word for node in new for word in re.findall(r"\w+", ast.unparse(node))}
    return tuple(sorted(map(ast.dump, reached)))


def _parts(node: ast.stmt, names: Sequence[str]) -> Iterator[ast.stmt]:
    """Each imported name, and each member of the test's classes, by itself: the test may not reach the others."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        for alias in node.names:
            part = copy.copy(node)
            part.names = [alias]
            yield part
    elif isinstance(node, ast.ClassDef) and node.name in names:
        heading = copy.copy(node)
        heading.body = []
        yield heading
        yield from (part for member in node.body for part in _parts(member, names))
    else:
        yield node


def _binds(node: ast.stmt) -> set[str]:
    if isinstance(node, _DEFINITIONS):
        return {node.name, "pytestmark"} if "autouse" in str(list(map(ast.dump, node.decorator_list))) else {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.partition(".")[0] for alias in node.names}
    names = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
    if isinstance(node, ast.Assign):
        return {inner.id for target in node.targets for inner in ast.walk(target) if isinstance(inner, ast.Name)}
    return names | {"pytestmark"} if "pytest" in names else names
