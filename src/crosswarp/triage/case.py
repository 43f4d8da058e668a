"""What the decision needs to know besides results: the failure, the suspect, and what git says of its revert.

A case is stored beside its report under these field names, so that `--resume` can decide it again.
The *suspect* is the commit that the bisection ended on. It becomes the *culprit* once repeated runs confirm it.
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
    """Whether it must have a result on the revert. An optional step is ignored if it can't run on this machine."""
    canary: bool = False
    """Whether its variant is a canary, whose failures never block a revert."""

    def __str__(self) -> str:
        return f"{self.variant} {self.step}"


class Trial(msgspec.Struct, frozen=True, kw_only=True):
    """What git says about reverting the culprit, before any step is run on the revert."""

    applies: Condition
    """Whether the revert applies cleanly to HEAD."""
    unreleased: Condition
    """Whether the culprit is absent from every release."""
    revert: Revert | None = None
    """It is None if the revert doesn't apply."""
    under_head_matrix: str | None = None
    """The hash of the revert with HEAD's matrix.yaml restored. It equals `revert.commit` if the file is unchanged."""
    objection: Condition | None = None
    """Why a pass of the failed step on the revert would not prove a fix, such as that the revert edits the test."""
    drivers_read: bool = False
    """Whether test drivers, such as Makefiles, were checked for `objection`. False in cases stored by release 0.1.0."""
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
    """A sentence that says how the state is known."""
    needs: tuple[Need, ...] = ()
    """The results that could settle an unknown state."""
    not_run: tuple[NotRun, ...] = ()
