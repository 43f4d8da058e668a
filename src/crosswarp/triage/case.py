"""Holds what `decision.decide` needs besides results: the failure, the suspect, and the suspect's trial revert.

The *suspect* is the commit that the bisection ended on. It becomes the *culprit* once repeated runs confirm it.
A *trial revert* is a commit on top of HEAD, in the scratch clone, that undoes the culprit. For example:

    Case     the build of cuda-12.4 fails at HEAD with `'kTile' was not declared`, and the suspect is 1a2b3c
    Trial    1a2b3c is in no release, and its revert applies cleanly, as the commit 9f8e7d

A case is stored as JSON beside its report, so that `--resume` can decide it again. So its fields can't be renamed.
"""

import msgspec

from crosswarp.git.history import Commit
from crosswarp.triage.evidence import Failure
from crosswarp.triage.model import Condition, Need, NotRun, Revert, State


class ProtectedStep(msgspec.Struct, frozen=True):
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
    """What git says about reverting the culprit, before any step is run on the revert.

    A `Condition` is a requirement, its state (HOLDS, FAILS or UNKNOWN), and a sentence of evidence.
    """

    applies: Condition
    """HOLDS if the revert applies cleanly to HEAD."""
    unreleased: Condition
    """HOLDS if no release contains the culprit."""
    revert: Revert | None = None
    """The revert's commit and patch. None if the revert doesn't apply."""
    under_head_matrix: str | None = None
    """A commit hash: the revert, with HEAD's matrix.yaml put back. It is `revert.commit` if the file is unchanged."""
    objection: Condition | None = None
    """A reason why a pass of the failed step on the revert would not prove a fix. None if there is no such reason.

    The state is FAILS if the revert is certainly no fix (it edits the failing test), and UNKNOWN if it may be none
    (it edits the test's data).
    """
    drivers_read: bool = False
    """Whether the search for an objection covered the files that launch the tests (*test drivers*), such as Makefiles.

    Release 0.1.0 did not look at those files, so this is False in the cases that it stored.
    """
    duties: tuple[ProtectedStep, ...] = ()
    """The protected steps: every step of the matrix, since the revert must break none of them."""


class Case(msgspec.Struct, frozen=True, kw_only=True):
    """A failure at HEAD, and the commit that the search ended on."""

    failure: Failure
    head: str
    suspect: Commit
    changes_matrix: bool = False
    """Whether the suspect edits matrix.yaml, and so may itself change the environment."""
    trial: Trial | None = None
    """None until the suspect is confirmed as the culprit."""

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
    """The protected steps that have no result on the revert. Only the answer to BREAKS_NOTHING has any."""
