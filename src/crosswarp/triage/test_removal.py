"""Detects reverts that pass only by removing or changing the failing test.

If the culprit added a test that found an old bug, its revert turns the step green and fixes nothing. So this reads the
files that the revert changes, and objects to the claim that it fixes the failure (`Requirement.FIXES`). The objection
depends on what changes:

    the revert deletes or edits `def test_scale`                   a *refusal* (FAILS): the revert is no fix
    it edits conftest.py, or a constant that test_scale uses       a *doubt* (UNKNOWN): it may be no fix
    it edits the product's code, and another test in that file     no objection
"""

import posixpath
import re
from collections.abc import Sequence

from crosswarp.explain.cause import Cause
from crosswarp.triage import python_tests
from crosswarp.triage.drivers import COMMAND_WORD, ReadVersions
from crosswarp.triage.model import Condition, Requirement, State

# A word that marks a path as a test's: `tests/a.py` and `conftest.py` have one, and `latest.c` does not.
_TEST_WORD = re.compile(
    r"""
    (?<![a-z])
    (?: (?: conf | py | unit | g )? test (?: s | ing | data )?    # `test`, `conftest`, `gtest`, `tests`, `testdata`
      | benchmarks?
    )
    (?![a-z])
    """,
    re.VERBOSE,
)
# A word that only hints at a test, since product code has it too: `bounds_check.cu`.
_DOUBTFUL_TEST_WORD = re.compile(r"(?<![a-z])(?:specs?|checks?|bench)(?![a-z])")
# The point between two words in camel case, as in `GemmTest`.
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
# The start of a test of GoogleTest, Catch2 or doctest: `TEST_F(`, `TEST_CASE(`.
_TEST_MACRO = re.compile(rb"^\s*(?:TYPED_)?TEST(?:_[FP]|_CASE)?\s*\(", re.MULTILINE)
# The name of a file that pytest collects tests from.
_TEST_MODULE = re.compile(r"test_.*\.py|.*_test\.py")


def find_objection(
    cause: Cause, failing_tests: Sequence[str], command: str, changed_files: Sequence[str], read: ReadVersions
) -> Condition | None:
    """Object to a revert that edits the failing tests, or what they depend on. None if neither changes.

    `command` is the failed step's shell command. `changed_files` are the step's inputs that the revert changes.
    """
    tests = _test_names(cause, failing_tests)
    # A file counts as a test if its path says so, or if the command names it, as in `sh verify.sh`.
    named_by_command = {posixpath.normpath(word) for word in COMMAND_WORD.findall(command)}
    test_files = [path for path in changed_files if path in named_by_command or has_test_word(path)]
    if changed_files and test_files == list(changed_files):
        return refusal(f"the revert changes nothing but tests ({test_files[0]}), so it would only weaken {tests[0]}")
    # A pytest id like `file.py::test_a` lets the test itself be compared, below. Otherwise any edit to its file counts.
    if cause.file in test_files and "::" not in tests[0]:
        return refusal(f"the revert changes {cause.file}, which holds the failing test")

    # Check each failing test. A refusal for any of them wins over a doubt.
    possible_test_files = [path for path in changed_files if path in test_files or _may_hold_tests(path, read)]
    first_doubt = None
    for test in tests:
        objection = _objection_for_test(test, changed_files, possible_test_files, read)
        if objection and objection.state is State.FAILS:
            return objection
        if not first_doubt:
            first_doubt = objection
    return first_doubt


def has_test_word(text: str) -> bool:
    """Tell whether a path, or a line of a build file, has a word such as `test` or `benchmark`."""
    return _has_word(text, _TEST_WORD)


def refusal(evidence: str) -> Condition:
    """Make an objection that says that the revert does not fix the failure."""
    return Condition(Requirement.FIXES, State.FAILS, evidence)


def doubt(evidence: str) -> Condition:
    """Make an objection that says that the revert may not fix the failure."""
    return Condition(Requirement.FIXES, State.UNKNOWN, evidence)


def _test_names(cause: Cause, failing_tests: Sequence[str]) -> list[str]:
    """Name each failing test once, without its parameters. There is always at least one name."""
    if not failing_tests:
        return [cause.test or "the failing test"]
    return list(dict.fromkeys(_without_parameters(test) for test in failing_tests))


def _without_parameters(test: str) -> str:
    return test.partition("[")[0]


def _objection_for_test(
    test: str, changed_files: Sequence[str], test_files: Sequence[str], read: ReadVersions
) -> Condition | None:
    """Find an objection for one test. `test_files` are those of `changed_files` that may be part of the test suite."""
    # pytest's names look like `tests/test_a.py::TestGroup::test_inner`, with the path from where pytest started.
    file, *names = _without_parameters(test).split("::")
    # Match that path as a suffix. Several files may have it, so this is a list.
    files_of_test = [path for path in changed_files if f"/{path}".endswith(f"/{posixpath.normpath(file)}")]

    if not names:  # a whole file failed, or the runner is not pytest
        if files_of_test:
            return refusal(f"the revert changes {files_of_test[0]}, which holds the failing test")
        if test_files:
            return doubt(f"the revert changes {test_files[0]}, which may hold {test}, or what it expects")
        return None

    # Compare the test's own code.
    for path in files_of_test:
        versions = read(path)
        before = python_tests.definition(versions.at_head, names)
        after = python_tests.definition(versions.on_revert, names)
        if before is None:  # the test is inherited or generated, or it is a doctest
            return doubt(f"the revert changes {path}, which holds {test}")
        if after is None:
            return refusal(f"the revert removes the failing test, {test}")
        if before != after:
            return refusal(f"the revert changes the failing test, {test}")

    # The test itself is unchanged. Check what it depends on, in its own module and in the rest of the suite.
    for path in [*files_of_test, *test_files]:
        if path in files_of_test:
            may_affect_test = _changes_dependencies(path, names, read)
        else:
            may_affect_test = _may_be_used_by(path, file, read)
        if may_affect_test:
            return doubt(f"the revert changes {path}, which may decide whether {test} runs, or what it expects")
    return None


def _changes_dependencies(path: str, test: Sequence[str], read: ReadVersions) -> bool:
    """Tell whether the revert changes what a test depends on in its own module."""
    versions = read(path)
    return python_tests.dependencies(versions.at_head, test) != python_tests.dependencies(versions.on_revert, test)


def _may_be_used_by(path: str, test_file: str, read: ReadVersions) -> bool:
    """Tell whether the tests in `test_file` may use another file of the test suite."""
    name = posixpath.basename(path)
    if not _TEST_MODULE.fullmatch(name):  # data, fixtures or helpers, which any test may use
        return True
    # Another test module matters only if it is imported, as test_utils.py may be.
    module = name.removesuffix(".py")
    source = read(test_file).at_head.decode(errors="replace")
    return bool(re.search(rf"\b{re.escape(module)}\b", source))


def _may_hold_tests(path: str, read: ReadVersions) -> bool:
    """Tell whether a file with no test word in its path may be a test: `check_gemm.py`, or a file with `TEST(`."""
    return _has_word(path, _DOUBTFUL_TEST_WORD) or bool(_TEST_MACRO.search(read(path).at_head))


def _has_word(text: str, word: re.Pattern[str]) -> bool:
    """Search for a word, in snake case or camel case: `GemmTest.cu` is read as `gemm_test.cu`."""
    snake_case = _CAMEL_CASE_BOUNDARY.sub("_", text).lower()
    return bool(word.search(snake_case))
