"""Makes the trial revert of a culprit in the scratch clone, and gathers what git can say about it.

The revert is a commit on top of HEAD, on no branch. The `Trial` that describes it says whether it applied, whether the
culprit was released, and which steps it must not break. No step is run here.
"""

from contextlib import suppress

from msgspec.structs import replace

from crosswarp.git.calls import GitError, git_paths
from crosswarp.git.history import CloneHistory, Commit
from crosswarp.pipeline.plan import task_for
from crosswarp.storage import valid_utf8
from crosswarp.triage.case import ProtectedStep, Trial
from crosswarp.triage.commit_runner import CommitRunner
from crosswarp.triage.evidence import Failure
from crosswarp.triage.model import Condition, Requirement, Revert, State
from crosswarp.triage.objections import object_to_printed_skip, object_to_revert
from crosswarp.triage.releases import check_unreleased
from crosswarp.triage.wording import short

_BUNDLE_REF = "refs/crosswarp/revert"
# Git's defaults, whatever the user has set, so that the revert is the same on every machine.
_MERGE_SETTINGS = ("-c", "merge.directoryRenames=conflict", "-c", "merge.renormalize=false")
_MOST_CONFLICTS_NAMED = 5


class Reverter:
    """Reverts each culprit once, so that all the variants that it broke share the results on its revert."""

    def __init__(self, runner: CommitRunner) -> None:
        self._runner = runner
        self._clone = runner.clone
        self._head = runner.head
        self._trials: dict[str, Trial] = {}

    def try_revert(self, culprit: Commit) -> Trial:
        """Revert a commit on top of HEAD. The Trial has no `objection` yet, since that depends on the failure."""
        if culprit.hash not in self._trials:
            self._trials[culprit.hash] = self._make_trial(culprit)
        return self._trials[culprit.hash]

    def try_revert_as_fix(self, culprit: Commit, failure: Failure) -> Trial:
        """Do `try_revert`, and add any *objection*: a reason why a pass there would not prove a fix of `failure`."""
        trial = self.try_revert(culprit)
        if not trial.revert:
            return trial
        objection = object_to_revert(self._runner, failure, trial.revert.commit)
        if objection:  # it may name a file whose name isn't UTF-8
            objection = replace(objection, evidence=valid_utf8(objection.evidence))
        return replace(trial, objection=objection, drivers_read=True)

    def object_if_log_shows_new_skip(self, trial: Trial, failure: Failure) -> Trial:
        """Add an objection if the failed step prints a line like `SKIPPED: no fp8` on the revert, and not at HEAD.

        This reads logs, so it finds nothing until the step has run on the revert.
        """
        if trial.objection or not trial.revert:
            return trial
        return replace(trial, objection=object_to_printed_skip(self._runner, failure, trial.revert.commit))

    def _make_trial(self, culprit: Commit) -> Trial:
        release_tags = self._runner.matrices.in_force_at(self._head).release_tags
        unreleased = check_unreleased(self._clone, culprit, release_tags)
        applies = self._revert_in_index(culprit)
        if applies.state is not State.HOLDS:
            return Trial(applies=applies, unreleased=unreleased)

        message = f'Revert "{culprit.subject}"\n\nThis reverts commit {culprit.hash}.\n'
        revert = self._commit_index(self._head, message)
        name = f"revert of {short(culprit.hash)}"
        self._runner.commit_names[revert] = name

        revert_with_head_matrix = revert
        matrix_file = self._runner.matrices.file_path
        # If the revert changes matrix.yaml, make a second commit with HEAD's file restored. The step must pass on both.
        if matrix_file in self._clone.changed_files(self._head, revert):
            self._clone.git("reset", "-q", self._head, "--", matrix_file)
            revert_with_head_matrix = self._commit_index(revert, "Keep the matrix")
            self._runner.commit_names[revert_with_head_matrix] = f"{name}, under HEAD's matrix"

        patch = make_patch(self._clone, revert).decode(errors="replace")
        return Trial(
            applies=applies,
            unreleased=unreleased,
            revert=Revert(commit=revert, message=message, patch=patch),
            under_head_matrix=revert_with_head_matrix,
            duties=self._protected_steps(revert),
        )

    def _revert_in_index(self, culprit: Commit) -> Condition:
        """Apply the revert to HEAD, leave it in the index, and say whether it applied."""
        clone = self._clone
        clone.check_out(self._head)
        clone.forget_checkout()  # the revert edits the files, so a later checkout must not reuse them
        options = ["--no-commit"]
        if len(culprit.parents) > 1:
            options.append("-m1")  # a merge is reverted against its first parent
        try:
            clone.git(*_MERGE_SETTINGS, "revert", *options, culprit.hash)
        except GitError as error:
            return self._explain_failed_revert(error)
        finally:
            # End git's "revert in progress". That leaves the index as it is.
            with suppress(GitError):
                clone.git("revert", "--quit")

        # Compare the index's tree with HEAD's.
        changes_nothing = clone.text("write-tree") == clone.text("rev-parse", f"{self._head}^{{tree}}")
        if changes_nothing:
            evidence = "later commits have undone it already, and HEAD still fails"
            return Condition(Requirement.APPLIES, State.FAILS, evidence)
        return Condition(Requirement.APPLIES, State.HOLDS, f"it applies to {short(self._head)} with no conflict")

    def _explain_failed_revert(self, error: GitError) -> Condition:
        """Tell a conflict, which rules the revert out, from any other error of git, which leaves it unknown."""
        unmerged = git_paths(self._clone.folder, "diff-files", "-z", "--name-only", "--diff-filter=U")
        if not unmerged:
            return Condition(Requirement.APPLIES, State.UNKNOWN, f"git could not try the revert ({error})")
        conflicts = list(dict.fromkeys(unmerged))  # git may list a file more than once
        names = valid_utf8(", ".join(conflicts[:_MOST_CONFLICTS_NAMED]))
        return Condition(Requirement.APPLIES, State.FAILS, f"the revert conflicts with later commits in {names}")

    def _commit_index(self, parent: str, message: str) -> str:
        """Commit what is in the index, without moving any branch, and return the commit's hash."""
        tree = self._clone.text("write-tree")
        return self._clone.text("commit-tree", "-p", parent, tree, stdin=message.encode())

    def _protected_steps(self, revert: str) -> tuple[ProtectedStep, ...]:
        """List the steps that a revert must not break: those of HEAD's matrix, and any that the revert brings back."""
        steps = {}
        # HEAD comes last, so that its definition wins for a step that both have.
        for commit in (revert, self._head):
            for variant in self._runner.matrices.in_force_at(commit).variants:
                if not variant.build:
                    continue
                # `strict` marks as required every step that this machine is expected to run.
                task = task_for(variant, variant.step_names, strict=True)
                for step, required in task.steps.items():
                    steps[variant.name, step] = ProtectedStep(variant.name, step, required, variant.canary)
        return tuple(steps.values())


def make_patch(clone: CloneHistory, revert: str) -> bytes:
    """Write the revert as a patch for `git apply`."""
    return clone.git("diff-tree", "-p", "--binary", "--full-index", f"{revert}^", revert, "--")


def make_bundle(clone: CloneHistory, revert: str) -> bytes:
    """Write the revert as a git bundle, from which another checkout of HEAD can fetch the very same commit."""
    clone.git("update-ref", _BUNDLE_REF, revert)
    # `-` writes to stdout, and `^REVERT^` leaves out the revert's parent and all older history.
    return clone.git("bundle", "create", "-q", "-", _BUNDLE_REF, f"^{revert}^")
