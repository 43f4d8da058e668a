"""Finds the tests that a step no longer runs, by comparing its results test by test. Pure."""

import re
from collections.abc import Iterable, Sequence

from crosswarp.bench.comparison import Speed
from crosswarp.results import Result
from crosswarp.test_results.model import Cases, CaseStatus
from crosswarp.words import some

_MOST_NAMED = 3


def cases_of(result: Result) -> Cases:
    """Give a result's tests. The benchmarks of a `bench` check stand for tests, and the slower ones have failed."""
    if not result.comparisons and not result.timings:
        return result.tests or Cases()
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


def names_every_failure(result: Result) -> bool:
    """Tell whether there is per-test evidence for a failed result. A crash, or a runner that only counts, has none."""
    cases = cases_of(result)
    return 0 < cases.failed == len(cases.named(CaseStatus.FAILED))


def not_passed(names: Iterable[str], result: Result) -> list[str]:
    """List those of the named tests that did not run and pass in `result`."""
    cases = cases_of(result)
    return [name for name in names if _status(name, cases) is not CaseStatus.PASSED]


def fate(names: Sequence[str], result: Result) -> str:
    """Say what became of tests that did not pass, such as `test_a is skipped`."""
    cases = cases_of(result)
    words = {CaseStatus.SKIPPED: "is skipped, or expected to fail", CaseStatus.FAILED: "fails", None: "does not run"}
    said = f"{names[0]} {words[_status(names[0], cases)]}"
    if len(names) > 1:
        return f"{said} (nor is there a pass of {some(names[1:], _MOST_NAMED)})"
    return said


def fewer_run(before: Result, after: Result) -> str | None:
    """Compare the counts alone, for results that don't name their tests. None if no test can be missing."""
    old, new = before.tests, after.tests
    if not old:  # its runner crashed, or is one that can't be read
        return _unseen(before, after)
    if not new:
        return "no test is seen to run"
    if new.skipped > old.skipped or new.passed < old.passed + old.failed:
        return f"the tests go from {old.tally} to {new.tally}"
    return None


def _unseen(before: Result, after: Result) -> str | None:
    test = before.cause.test if before.cause else None
    if test and not not_passed([test], after):
        return None
    if after.tests and after.tests.skipped:
        return f"the tests give {after.tests.tally}, and the failure doesn't show which of them failed"
    if test and not after.tests:
        return f"no result of {test} is seen; only a check's tests are read one by one"
    return None


def still_unproven(failed: Result, passed: Result) -> str | None:
    """Say why a later pass of a step doesn't answer its failure. None if it does."""
    lost = not_passed(failing_tests([failed]), passed)
    if lost:
        return fate(lost, passed)
    if names_every_failure(failed):
        return None
    return fewer_run(failed, passed)


def silenced(before: Result, after: Result, patch: str) -> str | None:
    """Describe the tests that pass in `before`, and that the revert keeps from running. None if there are none.

    The tests that the revert's `patch` deletes came with the culprit, and may go with it.
    """
    if not before.tests:
        if before.status.is_good and after.tests and after.tests.skipped:
            return f"it gives {after.tests.tally}, and HEAD's result has no tests to compare"
        return None
    cases = cases_of(after)
    deleted = "\n".join(line for line in patch.splitlines() if line.startswith("-"))
    lost = []
    for name in not_passed(before.tests.named(CaseStatus.PASSED), after):
        if _status(name, cases) is not None or not _is_deleted(name, deleted):
            lost.append(name)
    if lost:
        return fate(lost, after)
    has_unnamed_passes = before.tests.passed > len(before.tests.named(CaseStatus.PASSED))
    if has_unnamed_passes and (cases.skipped > before.tests.skipped or cases.passed < before.tests.passed):
        return f"the tests go from {before.tests.tally} to {cases.tally}"
    return None


def _status(name: str, cases: Cases) -> CaseStatus | None:
    """Look a test up. A module or a class that fails or is skipped as a whole is reported in place of its tests."""
    if name in cases.by_name:
        return cases.by_name[name]
    for separator in re.finditer(r"::|\.", name):
        if cases.by_name.get(name[: separator.start()]) is CaseStatus.SKIPPED:
            return CaseStatus.SKIPPED
    within = {status for other, status in cases.by_name.items() if other.startswith((f"{name}::", f"{name}."))}
    for status in (CaseStatus.FAILED, CaseStatus.PASSED, CaseStatus.SKIPPED):
        if status in within:
            return status
    return None


def _is_deleted(name: str, deleted: str) -> bool:
    """Tell whether the lines that a patch deletes hold the test's own name, or the parameter that it is run with."""
    test, _, parameter = name.removesuffix("]").partition("[")
    # Numbers are left out, since GoogleTest puts one after the name of a parametrised test.
    own_name = re.findall(r"[^\W\d][\w-]*", test)[-1:]
    file = test.partition("::")[0]
    if parameter and re.search(rf"^--- a/(.*/)?{re.escape(file)}\t?$", deleted, re.MULTILINE):
        return True
    for word in [*own_name, parameter]:
        if word and re.search(rf"(?<!\w){re.escape(word)}(?!\w)", deleted):
            return True
    return False
