"""Finds the tests that a step no longer runs, by comparing two of its results test by test.

A step can turn green because a test is skipped or gone, and not because anything was fixed:

    at HEAD          test_import passed, test_scale failed      the step fails
    on the revert    test_import passed, test_scale skipped     the step passes, but test_scale is lost

A *case* here is a test case. `Cases` holds a step's counts of passed, failed and skipped tests, and each test's status
by name. Some runners give only the counts, and a crash may give neither, so each comparison has weaker fallbacks.
"""

import re
from collections.abc import Iterable, Sequence

from crosswarp.bench.comparison import Speed
from crosswarp.results import Result, Status
from crosswarp.test_results.model import Cases, CaseStatus
from crosswarp.words import printable, some

_MOST_TESTS_NAMED = 3
_LONGEST_QUOTE = 200
_PHRASE_BY_STATUS = {
    CaseStatus.SKIPPED: "is skipped, or expected to fail",
    CaseStatus.FAILED: "fails",
    None: "does not run",
}
# What separates a test from its module or class, as in `test_ops.py::test_scale` and `Gemm.Small`.
_NAME_SEPARATOR = re.compile(r"::|\.")
# A word of a test's name. It can't start with a digit, since GoogleTest numbers its parametrised tests: `Gemm.Small/0`.
_NAME_WORD = re.compile(r"[^\W\d][\w-]*")
# A log line that announces a skip, as in `SKIPPED: no fp8`.
_SKIP_NOTICE = re.compile(
    r"""
    (?<! \b 0 [ ] )                  # not `0 skipped`
    \b skip (?: ped | ping | s )? \b
    (?! [:=] [ ]? 0 \b )             # not `skipped: 0` or `skipped=0`
    """,
    re.IGNORECASE | re.VERBOSE,
)


def cases_of(result: Result) -> Cases:
    """Give a result's tests. In a `bench` check, each benchmark counts as a test, which fails if it is slower."""
    if not result.comparisons and not result.timings:
        return result.tests or Cases()
    # A benchmark with timings has run, so it counts as passed unless it was found slower than its baseline.
    cases = [(timing.name, CaseStatus.PASSED) for timing in result.timings]
    for comparison in result.comparisons:
        if comparison.verdict is Speed.SLOWER:
            cases.append((comparison.name, CaseStatus.FAILED))
        else:
            cases.append((comparison.name, CaseStatus.PASSED))
    return Cases.count(cases)


def failing_tests(results: Iterable[Result]) -> list[str]:
    """List the tests that failed in any of these results."""
    names: set[str] = set()
    for result in results:
        names.update(cases_of(result).named(CaseStatus.FAILED))
    return sorted(names)


def ran_no_test(result: Result) -> bool:
    """Tell whether a check counts as not run because its runner skipped every test, or found none."""
    return result.status is Status.NOT_RUN and result.tests is not None


def skip_notices(output: str) -> list[str]:
    """List the lines in which a program that uses no test runner says that it skips something."""
    lines = printable(output).splitlines()
    return [line.strip()[:_LONGEST_QUOTE] for line in lines if _SKIP_NOTICE.search(line)]


def names_every_failure(result: Result) -> bool:
    """Tell whether a failed result names each test that failed. A crash, or a runner that only counts, does not."""
    cases = cases_of(result)
    return cases.failed > 0 and cases.failed == len(cases.named(CaseStatus.FAILED))


def not_passed(names: Iterable[str], result: Result) -> list[str]:
    """List those of the named tests that did not run and pass in `result`."""
    cases = cases_of(result)
    return [name for name in names if _status_of(name, cases) is not CaseStatus.PASSED]


def describe_lost(names: Sequence[str], result: Result) -> str:
    """Say what became of tests that did not pass in `result`, as in `test_a does not run`."""
    first, *others = names
    status = _status_of(first, cases_of(result))
    sentence = f"{first} {_PHRASE_BY_STATUS[status]}"
    if others:
        return f"{sentence} (nor is there a pass of {some(others, _MOST_TESTS_NAMED)})"
    return sentence


def why_not_fixed(failed_result: Result, passed_result: Result) -> str | None:
    """Say why a later pass of a step doesn't show that its failure was fixed. None if it does show that."""
    lost_names = not_passed(failing_tests([failed_result]), passed_result)
    if lost_names:
        return describe_lost(lost_names, passed_result)
    return why_unnamed_failure_may_be_lost(failed_result, passed_result)


def why_unnamed_failure_may_be_lost(failed_result: Result, passed_result: Result) -> str | None:
    """Say why the failing test may not have run in `passed_result`, when `failed_result` doesn't name that test.

    For example, the counts go from `1 failed, 9 passed` to `9 passed, 1 skipped`. Return None if nothing suggests that
    the test was lost.
    """
    if names_every_failure(failed_result):  # then the caller has compared the tests by name
        return None
    if not failed_result.tests:
        return _why_crashed_test_may_be_lost(failed_result, passed_result)
    if not passed_result.tests:
        return "no test is seen to run"

    # Only the counts can be compared. Every test that ran before should pass now.
    before = failed_result.tests
    after = passed_result.tests
    if after.skipped > before.skipped or after.passed < before.passed + before.failed:
        return f"the tests go from {before.tally} to {after.tally}"
    return None


def _why_crashed_test_may_be_lost(failed_result: Result, passed_result: Result) -> str | None:
    """Handle a failure with no test counts, because the runner crashed or its output could not be parsed."""
    test = failed_result.cause.test if failed_result.cause else None
    if test and _status_of(test, cases_of(passed_result)) is CaseStatus.PASSED:  # the test that crashed passes now
        return None
    # Any test that is skipped now may be the one that crashed.
    if passed_result.tests and passed_result.tests.skipped:
        return f"the tests give {passed_result.tests.tally}, and the failure doesn't show which of them failed"
    # The log named the test that crashed, but the pass lists no tests. So it is with tests that a build runs.
    if test and not passed_result.tests:
        return f"no result of {test} is seen; only a check's tests are read one by one"
    return None


def describe_tests_lost_by_revert(at_head: Result, on_revert: Result, patch: str) -> str | None:
    """Describe the tests that pass at HEAD, and that the revert keeps from running. None if there are none.

    Tests that the revert's `patch` deletes are not counted, because the culprit added them.
    """
    before = at_head.tests
    if not before:  # there is nothing to compare, so any skip on the revert may be a new one
        if at_head.status.is_good and on_revert.tests and on_revert.tests.skipped:
            return f"it gives {on_revert.tests.tally}, and HEAD's result has no tests to compare"
        return None

    after = cases_of(on_revert)
    deleted_lines = "\n".join(line for line in patch.splitlines() if line.startswith("-"))
    added_lines = "\n".join(line for line in patch.splitlines() if line.startswith("+"))
    passed_at_head = before.named(CaseStatus.PASSED)
    lost_names = []
    for name in not_passed(passed_at_head, on_revert):
        is_gone = _status_of(name, after) is None
        was_added_by_culprit = is_gone and _is_deleted(name, deleted_lines, added_lines)
        if not was_added_by_culprit:
            lost_names.append(name)
    if lost_names:
        return describe_lost(lost_names, on_revert)

    # If the runner counted more passes than it named, compare the counts too.
    has_unnamed_passes = before.passed > len(passed_at_head)
    if has_unnamed_passes and (after.skipped > before.skipped or after.passed < before.passed):
        return f"the tests go from {before.tally} to {after.tally}"
    return None


def _status_of(name: str, cases: Cases) -> CaseStatus | None:
    """Look a test up. None if it did not run.

    When a whole module or class fails or is skipped, a runner reports that group instead of its tests. So one result
    may have `test_ops.py` where another has `test_ops.py::test_scale`.
    """
    if name in cases.by_name:
        return cases.by_name[name]

    # It may be a test in a group that was skipped.
    for separator in _NAME_SEPARATOR.finditer(name):
        group = name[: separator.start()]
        if cases.by_name.get(group) is CaseStatus.SKIPPED:
            return CaseStatus.SKIPPED

    # It may be a group whose tests ran. It failed if any of them failed, and else passed if any passed.
    member_prefixes = (f"{name}::", f"{name}.")
    statuses = {status for other, status in cases.by_name.items() if other.startswith(member_prefixes)}
    for status in (CaseStatus.FAILED, CaseStatus.PASSED, CaseStatus.SKIPPED):
        if status in statuses:
            return status
    return None


def _is_deleted(name: str, deleted_lines: str, added_lines: str) -> bool:
    """Tell whether a patch deletes a test, judging by the words in its deleted (`-`) and added (`+`) lines.

    `test_ops.py::test_scale[fp8]` is deleted by a patch that removes `def test_scale(`, or `"fp8"` from a list.
    """
    test, _, parameter = name.removesuffix("]").partition("[")
    if parameter:
        # A parameter's id need not be spelled out in the source, so any edit to the test's file may have removed it.
        file, _, _ = test.partition("::")
        # This matches the diff's header for the file, such as `--- a/python/tests/test_ops.py`. It starts with `-`,
        # so it is among the deleted lines. Git adds a tab after a path that has a space.
        file_heading = rf"^--- a/(.*/)?{re.escape(file)}\t?$"
        if re.search(file_heading, deleted_lines, re.MULTILINE) or _count_word(deleted_lines, parameter):
            return True
        # pytest joins several parameters with `-`, as in `bf16-1`. It is enough that the patch takes one of them away.
        for part in parameter.split("-"):
            if part and _count_word(deleted_lines, part) > _count_word(added_lines, part):
                return True
    # The last word is the test's own name, without its file and class.
    words = _NAME_WORD.findall(test)
    return bool(words) and _count_word(deleted_lines, words[-1]) > 0


def _count_word(text: str, word: str) -> int:
    return len(re.findall(rf"(?<!\w){re.escape(word)}(?!\w)", text))
