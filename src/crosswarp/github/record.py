"""What an issue remembers between runs, in a marker on its first line, and what a run's results change in that."""

import base64
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Self

import msgspec
from msgspec.structs import replace

from crosswarp.git.calls import GitError, git
from crosswarp.results import Result, Status
from crosswarp.triage.lost_tests import not_passed

Hash = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{40,64}$")]


class RecordedFailure(msgspec.Struct, frozen=True):
    step: str
    variants: tuple[str, ...]
    commit: Hash
    time: float
    slower: bool = False
    """Then timings with no verdict don't answer it."""
    tests: tuple[str, ...] = ()
    """Some of the tests that failed. A pass in which they did not run doesn't answer it."""


class IssueRecord(msgspec.Struct, frozen=True, kw_only=True):
    fingerprint: str
    branch: str
    failures: tuple[RecordedFailure, ...] = ()
    """Those that no pass has answered yet."""
    passed: Hash | None = None
    """The commit whose pass closed the issue."""
    relapses: int = 0

    @property
    def marker(self) -> str:
        return f"<!-- crosswarp issue {base64.b64encode(msgspec.json.encode(self)).decode()} -->"

    @classmethod
    def read(cls, line: str) -> Self | None:
        if match := re.fullmatch(r"<!-- crosswarp issue (\S+) -->", line):
            with suppress(ValueError):
                return msgspec.json.decode(base64.b64decode(match[1]), type=cls)
        return None

    def without(self, steps: set[tuple[str, str]]) -> Self:
        """`steps` are pairs of variant and step."""
        left = (replace(f, variants=tuple(v for v in f.variants if (v, f.step) not in steps)) for f in self.failures)
        return replace(self, failures=tuple(failure for failure in left if failure.variants))


@cache
def is_older(root: Path, commit: str, other: str) -> bool:
    """False also where this clone can't tell."""
    try:
        git(root, "merge-base", "--is-ancestor", "--end-of-options", commit, other)
    except GitError:
        return False
    return commit != other


def real_passes(record: IssueRecord, results: Sequence[Result], root: Path) -> list[Result]:
    """The results that answer one of the record's failures. Only the newest result of a step speaks for it."""
    newest = {(result.variant, result.step): result for result in sorted(results, key=lambda result: result.time)}
    return [
        result
        for failure in record.failures
        for variant in failure.variants
        if (result := newest.get((variant, failure.step))) and _answers(result, failure, root)
    ]


def _answers(result: Result, failure: RecordedFailure, root: Path) -> bool:
    passed = result.status is Status.PASSED if failure.slower else result.status.is_good
    if not passed or result.dirty or not result.commit:
        return False
    if not_passed(failure.tests, result):
        return False
    if result.commit == failure.commit:  # the environment was mended, or it is flaky: only a later run shows that
        return not result.cached and result.time > failure.time
    return is_older(root, failure.commit, result.commit)
