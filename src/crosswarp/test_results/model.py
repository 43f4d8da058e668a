"""The results of a check's tests. A *case* is one test, as in JUnit's `<testcase>`."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

import msgspec


class CaseStatus(StrEnum):
    """How a test can end."""

    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    """Skipped, disabled or expected to fail: it showed nothing about the code."""


# When one test ran more than once, the status with the highest number wins.
_PRECEDENCE = {CaseStatus.SKIPPED: 0, CaseStatus.PASSED: 1, CaseStatus.FAILED: 2}


class CaseResult(NamedTuple):
    """How one test ended."""

    name: str
    status: CaseStatus


class Cases(msgspec.Struct, frozen=True, kw_only=True):
    """All the tests of a check. This is stored with its result."""

    passed: int = 0
    failed: int = 0
    skipped: int = 0
    by_name: dict[str, CaseStatus] = {}
    """Each test under its runner's own name for it, which is the same from run to run.

    Such as `tests/test_ops.py::test_scale[8]` or `Gemm.Small`. It need not agree with the counts above:
    - The stored history of runs keeps only the counts.
    - Some runners, such as unittest, print counts and no names.
    - A ctest test that only starts another runner is listed here, but only the tests inside it are counted.
    """

    @classmethod
    def count(cls, cases: Iterable[tuple[str, CaseStatus]]) -> "Cases":
        """Count `(name, status)` pairs. A name that repeats counts once: as failed if it ever failed, else as passed.

        It counts as skipped only if it was skipped every time.
        """
        by_name: dict[str, CaseStatus] = {}
        for name, status in cases:
            if name not in by_name or _PRECEDENCE[status] > _PRECEDENCE[by_name[name]]:
                by_name[name] = status
        return cls.from_totals(Counter(by_name.values()), by_name)

    @classmethod
    def from_totals(cls, totals: Counter[CaseStatus], by_name: dict[str, CaseStatus]) -> "Cases":
        return cls(
            passed=totals[CaseStatus.PASSED],
            failed=totals[CaseStatus.FAILED],
            skipped=totals[CaseStatus.SKIPPED],
            by_name=by_name,
        )

    @classmethod
    def total(cls, parts: Iterable["Cases | None"]) -> "Cases | None":
        """Add up several runs, counting a named test once. None if there was no run."""
        runs = [part for part in parts if part is not None]
        if not runs:
            return None
        named: list[tuple[str, CaseStatus]] = []
        unnamed: Counter[CaseStatus] = Counter()
        for run in runs:
            named += run.by_name.items()
            # The tests that the run counts but doesn't name.
            unnamed += run.totals - Counter(run.by_name.values())
        merged = cls.count(named)
        return cls.from_totals(merged.totals + unnamed, merged.by_name)

    @property
    def totals(self) -> Counter[CaseStatus]:
        """How many tests ended with each status."""
        return Counter(
            {CaseStatus.PASSED: self.passed, CaseStatus.FAILED: self.failed, CaseStatus.SKIPPED: self.skipped}
        )

    @property
    def tally(self) -> str:
        """The counts in words, such as `12 passed, 3 skipped`."""
        counts = f"{self.passed} passed, {self.skipped} skipped"
        if self.failed:
            return f"{self.failed} failed, {counts}"
        return counts

    def named(self, status: CaseStatus) -> list[str]:
        """List the tests that ended with `status`."""
        return [name for name, test_status in self.by_name.items() if test_status is status]
