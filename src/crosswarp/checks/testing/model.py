"""The results of a check's tests, one for each test."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum

import msgspec


class CaseStatus(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    """Skipped, disabled or expected to fail: it showed nothing about the code."""


# When one test ran more than once, the gravest status stands.
_GRAVITY = {CaseStatus.SKIPPED: 0, CaseStatus.PASSED: 1, CaseStatus.FAILED: 2}


class Cases(msgspec.Struct, frozen=True, kw_only=True):
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    by_name: dict[str, CaseStatus] = {}
    """Each test under its runner's own name for it, which is the same from run to run.

    Such as `tests/test_ops.py::test_scale[8]` or `Gemm.Small`. The history keeps only the counts, and so does
    a runner that names no test.
    """

    @classmethod
    def count(cls, cases: Iterable[tuple[str, CaseStatus]]) -> "Cases":
        by_name: dict[str, CaseStatus] = {}
        for name, status in cases:
            if name not in by_name or _GRAVITY[status] > _GRAVITY[by_name[name]]:
                by_name[name] = status
        totals = Counter(by_name.values())
        return cls(
            passed=totals[CaseStatus.PASSED],
            failed=totals[CaseStatus.FAILED],
            skipped=totals[CaseStatus.SKIPPED],
            by_name=by_name,
        )

    def named(self, status: CaseStatus) -> list[str]:
        """List the tests that ended with `status`."""
        return [name for name, own in self.by_name.items() if own is status]
