"""A triage report: one cause, and what is known about it. All text from logs and commits is raw."""

from enum import IntEnum, StrEnum

import msgspec

from crosswarp.explain.cause import Cause
from crosswarp.git.history import Commit
from crosswarp.results import FORMAT


class Verdict(StrEnum):
    REVERT_VERIFIED = "revert-verified"
    FIX_FORWARD = "fix-forward"
    ENVIRONMENT = "environment"
    INFRASTRUCTURE = "infrastructure"
    FLAKY = "flaky"
    ALREADY_FIXED = "already-fixed"
    NEVER_WORKED = "never-worked"
    INCONCLUSIVE = "inconclusive"


class Requirement(IntEnum):
    """The six conditions of a verified revert."""

    REPEATS = 1
    PARENT_PASSES = 2
    APPLIES = 3
    FIXES = 4
    BREAKS_NOTHING = 5
    UNRELEASED = 6

    @property
    def title(self) -> str:
        return (
            "The same failure repeats at the culprit",
            "Its parent passes, in the same environment",
            "The revert applies cleanly to HEAD",
            "Reverted HEAD passes the failed step, and the failing test runs and passes",
            "The revert breaks no other required step",
            "No release holds the culprit",
        )[self - 1]


class State(StrEnum):
    HOLDS = "holds"
    FAILS = "fails"
    UNKNOWN = "unknown"
    """Not tried, or it could not run."""


class Condition(msgspec.Struct, frozen=True):
    rule: Requirement
    state: State
    evidence: str


class FailingLine(msgspec.Struct, frozen=True, kw_only=True):
    """The line that the cause names."""

    path: str
    line: int
    text: str
    guards: tuple[str, ...] = ()
    """The directives that lead to it, outermost first: `#if CUDA_VERSION >= 12000`, `#else`."""


class Difference(msgspec.Struct, frozen=True):
    """Between the environment of the last pass and that of the failure. None is absent."""

    name: str
    before: str | None
    after: str | None


class NotRun(msgspec.Struct, frozen=True):
    variant: str
    step: str
    reason: str


class Need(msgspec.Struct, frozen=True):
    """A result that the verdict is waiting for."""

    commit: str
    variant: str
    step: str
    fresh: bool = False
    """A cached pass won't do."""


class Revert(msgspec.Struct, frozen=True, kw_only=True):
    commit: str
    """The trial revert, a child of the report's `head`. It exists only in the report's bundle."""
    message: str
    patch: str
    """For `git apply`, at the repository's top. Bytes that aren't UTF-8 are exact only in the .patch file."""


class Report(msgspec.Struct, frozen=True, kw_only=True):
    schema: int = FORMAT
    id: str
    """Its files are ID.json, ID.md, ID.patch and ID.bundle."""
    variants: tuple[str, ...]
    """Those that fail with this cause."""
    step: str
    verdict: Verdict
    reason: str
    head: str
    """The commit that the verdict holds for."""
    culprit: str | None = None
    """Set only once conditions 1 and 2 hold."""
    commit: Commit | None = None
    """The culprit's details."""
    good: str | None = None
    """The newest commit that is known to pass, or to have passed."""
    cause: Cause | None = None
    source: FailingLine | None = None
    passing: tuple[str, ...] = ()
    """Variants that pass this step at HEAD."""
    not_run: tuple[NotRun, ...] = ()
    """Steps with no result: on reverted HEAD if the revert was tried on them, else this step at HEAD."""
    environment: tuple[Difference, ...] = ()
    conditions: tuple[Condition, ...] = ()
    """All six, in order, once there is a suspect."""
    remaining: tuple[Commit, ...] = ()
    """The commits that may still be the culprit, oldest first, if the search did not end."""
    missing: tuple[Need, ...] = ()
    repeat: str = ""
    """The command that repeats the failure."""
    revert: Revert | None = None
    """Set if the revert applies cleanly, whatever the verdict."""
    tried: tuple[str, ...] = ()
    """The commits of the history, besides HEAD, that the failed step was run on."""
