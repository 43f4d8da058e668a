"""What the decision needs to know besides results: the failure, the suspect, and what git says of its revert.

A case is stored beside its report under these field names, so that `--resume` can decide it again.
"""

import msgspec

from crosswarp.git.history import Commit
from crosswarp.triage.evidence import Failure
from crosswarp.triage.model import Condition, Need, NotRun, Revert, State


class GuardedStep(msgspec.Struct, frozen=True):
    """A step that the revert must not break."""

    variant: str
    step: str
    required: bool
    """Whether it must have a result on the revert. If not, it is excused where it can't run."""
    canary: bool = False

    def __str__(self) -> str:
        return f"{self.variant} {self.step}"


class Trial(msgspec.Struct, frozen=True, kw_only=True):
    """What git says about reverting the culprit, before any step is run on the revert."""

    applies: Condition
    unreleased: Condition
    revert: Revert | None = None
    """It is None if the revert doesn't apply."""
    under_head_matrix: str | None = None
    """The revert's commit with HEAD's matrix.yaml put back. It is the revert itself unless that changes the file."""
    objection: Condition | None = None
    """Why a pass of the failed step on the revert would not show a fix: for one, the revert edits the failing test."""
    drivers_read: bool = False
    """Whether `objection` covers the files that drive the tests. In a case that release 0.1.0 stored, it does not."""
    duties: tuple[GuardedStep, ...] = ()
    """The steps that the revert must not break."""


class Case(msgspec.Struct, frozen=True, kw_only=True):
    """A failure at HEAD, and the commit that the search ended on."""

    failure: Failure
    head: str
    suspect: Commit
    changes_matrix: bool = False
    """Whether the suspect edits matrix.yaml, and so may itself change the environment."""
    trial: Trial | None = None
    """It is made only once the suspect is confirmed as the culprit."""

    @property
    def parent(self) -> str:
        """Give the suspect's first parent."""
        return self.suspect.parents[0]


class Answer(msgspec.Struct, frozen=True):
    """What the results say about one requirement of a verified revert."""

    state: State
    evidence: str
    needs: tuple[Need, ...] = ()
    """The results that could settle an unknown state."""
    not_run: tuple[NotRun, ...] = ()
