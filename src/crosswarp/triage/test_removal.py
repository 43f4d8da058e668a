"""Detects reverts that change the failing test itself, so that its pass on the revert would show nothing."""

import ast
import copy
import posixpath
import re
import warnings
from collections.abc import Iterator, Sequence

from crosswarp.explain.cause import Cause
from crosswarp.triage.drivers import Versions
from crosswarp.triage.model import Condition, Requirement, State

_TEST_WORD = re.compile(r"(?<![a-z])(?:(?:conf|py|unit|g)?test(?:s|ing|data)?|benchmarks?)(?![a-z])")
# Product code has these too, as in bounds_check.cu.
_DOUBTFUL_WORD = re.compile(r"(?<![a-z])(?:specs?|checks?|bench)(?![a-z])")
_TEST_MACRO = re.compile(rb"^\s*(?:TYPED_)?TEST(?:_[FP]|_CASE)?\s*\(", re.MULTILINE)
_MODULE = re.compile(r"test_.*\.py|.*_test\.py")
_HOOKS = {"pytestmark", "pytest_generate_tests", "setUp", "setUpClass", "setUpModule", "tearDown", "*"}
_HOOKS |= {f"{verb}_{scope}" for verb in ("setup", "teardown") for scope in ("method", "function", "class", "module")}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def objection(
    cause: Cause, failing: Sequence[str], command: str, changed: Sequence[str], versions: Versions
) -> Condition | None:
    """Object to a revert that edits the `failing` tests, or what they rest on. None if they are as they were.

    `changed` are the step's inputs that the revert changes.
    """
    named = {posixpath.normpath(word) for word in re.findall(r"[\w./+-]+", command)}
    certain = [path for path in changed if path in named or _has_word(_TEST_WORD, path)]
    names = list(dict.fromkeys(test.partition("[")[0] for test in failing)) or [cause.test or "the failing test"]
    if changed and len(certain) == len(changed):
        return _fails(f"the revert changes nothing but tests ({certain[0]}), so it would only weaken {names[0]}")
    if cause.file in certain and "::" not in names[0]:
        return _fails(f"the revert changes {cause.file}, which holds the failing test")
    tests = [path for path in changed if path in certain or _may_be_test(path, versions)]
    doubt = None
    for test in names:
        found = _to_test(test, changed, tests, versions)
        if found and found.state is State.FAILS:
            return found
        doubt = doubt or found
    return doubt


def _to_test(test: str, changed: Sequence[str], tests: Sequence[str], versions: Versions) -> Condition | None:
    file, _, name = test.partition("[")[0].partition("::")
    own = [path for path in changed if f"/{path}".endswith(f"/{posixpath.normpath(file)}")]
    if not name:
        if own:
            return _fails(f"the revert changes {own[0]}, which holds the failing test")
        if tests:
            return _unsure(f"the revert changes {tests[0]}, which may hold {test}, or what it expects")
        return None
    names = name.split("::")
    for path in own:
        before, after = (_definition(source, names) for source in versions(path))
        if before is None:  # it is inherited or generated, or it is a doctest
            return _unsure(f"the revert changes {path}, which holds {test}")
        if after is None:
            return _fails(f"the revert removes the failing test, {test}")
        if before != after:
            return _fails(f"the revert changes the failing test, {test}")
    for path in [*own, *tests]:
        if path in own:
            before_footing, after_footing = (_footing(source, names) for source in versions(path))
            matters = before_footing != after_footing
        else:
            matters = not _MODULE.fullmatch(posixpath.basename(path)) or _is_imported(path, file, versions)
        if matters:
            return _unsure(f"the revert changes {path}, which may decide whether {test} runs, or what it expects")
    return None


def _is_imported(module: str, test_file: str, versions: Versions) -> bool:
    """Tell whether a test may take helpers from another test module, such as test_utils.py."""
    stem = posixpath.basename(module).removesuffix(".py")
    source, _ = versions(test_file)
    return bool(re.search(rf"\b{re.escape(stem)}\b", (source or b"").decode(errors="replace")))


def _has_word(words: re.Pattern[str], path: str) -> bool:
    return bool(words.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", path).lower()))


def _may_be_test(path: str, versions: Versions) -> bool:
    source, _ = versions(path)
    return _has_word(_DOUBTFUL_WORD, path) or bool(_TEST_MACRO.search(source or b""))


def _fails(evidence: str) -> Condition:
    return Condition(Requirement.FIXES, State.FAILS, evidence)


def _unsure(evidence: str) -> Condition:
    return Condition(Requirement.FIXES, State.UNKNOWN, evidence)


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
