"""Makes the trial revert, in the scratch clone, and gathers what git can say about it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache

from msgspec.structs import replace

from crosswarp.git.calls import GitError, git_paths
from crosswarp.git.history import CloneHistory, Commit
from crosswarp.matrix.model import Step
from crosswarp.pipeline.plan import task_for
from crosswarp.sources.snapshot import overlaps
from crosswarp.storage import storable
from crosswarp.triage.commit_runner import CommitRunner, step_of
from crosswarp.triage.decision import Duty, Trial
from crosswarp.triage.drivers import changed_meaning, find_drivers
from crosswarp.triage.evidence import Failure, short
from crosswarp.triage.lost_tests import failing_tests, names_every_failure
from crosswarp.triage.model import Condition, Requirement, Revert, State
from crosswarp.triage.releases import unreleased
from crosswarp.triage.test_removal import objection

REF = "refs/crosswarp/revert"
_PLAIN = ("-c", "merge.directoryRenames=conflict", "-c", "merge.renormalize=false")


class Reverter:
    """Each culprit is reverted once, so that all the variants that it broke share the results on its revert."""

    def __init__(self, lab: CommitRunner) -> None:
        self.lab = lab
        self.clone = lab.clone
        self._trials: dict[str, Trial] = {}

    def trial(self, culprit: Commit) -> Trial:
        if culprit.hash not in self._trials:
            self._trials[culprit.hash] = self._make(culprit)
        return self._trials[culprit.hash]

    def _make(self, culprit: Commit) -> Trial:
        lab = self.lab
        released = unreleased(self.clone, culprit, lab.matrices(lab.head)[0].release_tags)
        message = f'Revert "{culprit.subject}"\n\nThis reverts commit {culprit.hash}.\n'
        if problem := self._apply(culprit):
            return Trial(applies=problem, unreleased=released)
        commit = self._commit(lab.head, message)
        pinned = commit
        if (matrix_file := lab.path(lab.matrix_name)) in self.clone.changed(lab.head, commit):
            self.clone.git("reset", "-q", lab.head, "--", matrix_file)
            pinned = self._commit(commit, "Keep the matrix")
            lab.names[pinned] = f"revert of {short(culprit.hash)}, under HEAD's matrix"
        lab.names[commit] = f"revert of {short(culprit.hash)}"
        return Trial(
            applies=Condition(Requirement.APPLIES, State.HOLDS, f"it applies to {short(lab.head)} with no conflict"),
            unreleased=released,
            revert=Revert(commit=commit, message=message, patch=patch(self.clone, commit).decode(errors="replace")),
            under_head_matrix=pinned,
            duties=tuple(self._duties(commit)),
        )

    def _apply(self, culprit: Commit) -> Condition | None:
        """Leaves the revert in the index."""
        clone, head = self.clone, self.lab.head
        clone.check_out(head)
        clone.forget_checkout()
        try:
            clone.git(*_PLAIN, "revert", "--no-commit", *(["-m1"] if len(culprit.parents) > 1 else []), culprit.hash)
        except GitError as error:
            if not (conflicts := git_paths(clone.folder, "diff-files", "-z", "--name-only", "--diff-filter=U")):
                return Condition(Requirement.APPLIES, State.UNKNOWN, f"git could not try the revert ({error})")
            names = storable(", ".join(list(dict.fromkeys(conflicts))[:5]))
            return Condition(Requirement.APPLIES, State.FAILS, f"the revert conflicts with later commits in {names}")
        finally:
            with suppress(GitError):
                clone.git("revert", "--quit")
        if clone.text("write-tree") == clone.text("rev-parse", f"{head}^{{tree}}"):
            return Condition(
                Requirement.APPLIES, State.FAILS, "later commits have undone it already, and HEAD still fails"
            )
        return None

    def _commit(self, parent: str, message: str) -> str:
        tree = self.clone.text("write-tree")
        return self.clone.git("commit-tree", "-p", parent, tree, stdin=message.encode()).decode().strip()

    def _duties(self, revert: str) -> Iterator[Duty]:
        """The steps of HEAD's matrix, and any that the revert brings back."""
        duties: dict[tuple[str, str], Duty] = {}
        for matrix in (self.lab.matrices(revert)[0], self.lab.matrices(self.lab.head)[0]):
            for variant in matrix.variants:
                steps = task_for(variant, variant.step_names, strict=True).steps if variant.build else {}
                duties |= {(variant.name, s): Duty(variant.name, s, must, variant.canary) for s, must in steps.items()}
        yield from duties.values()

    def examine(self, culprit: Commit, failure: Failure) -> Trial:
        """Make the trial revert, and read its changes for what would make a pass of the failed step meaningless."""
        trial = self.trial(culprit)
        if not trial.revert:
            return trial
        found = self._objection(failure, trial.revert.commit)
        if found:
            found = Condition(found.rule, found.state, storable(found.evidence))
        return replace(trial, objection=found, drivers_read=True)

    def _objection(self, failure: Failure, revert: str) -> Condition | None:
        lab = self.lab
        if lab.own_matrix(lab.head) and not lab.own_matrix(revert):
            return Condition(Requirement.FIXES, State.FAILS, f"the revert leaves no usable {lab.matrix_name}")
        variant = lab.variant(lab.head, failure.variant, failure.step)
        step = step_of(variant, failure.step)
        if not failure.is_of_tests or not step or not variant.build:
            return None
        prefix = lab.path("x")[:-1]

        def inputs(paths: Iterable[str], steps: Sequence[Step] = (step, variant.build)) -> list[str]:
            ours = [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]
            return [path for path in ours if path != lab.matrix_name and any(overlaps(path, s.inputs) for s in steps)]

        @cache
        def versions(path: str) -> tuple[bytes | None, bytes | None]:
            return self.clone.read(lab.head, prefix + path), self.clone.read(revert, prefix + path)

        changed = inputs(self.clone.changed(lab.head, revert))
        failed = lab.evidence.showing(failure, lab.head)
        failing = failing_tests(failed)
        found = objection(failure.cause, failing, step.run, changed, versions)
        if found:
            return found

        files = {*inputs(self.clone.files(lab.head)), *changed}
        drivers = sorted(find_drivers(step.run, variant.build.run, files, versions).intersection(changed))
        if drivers and not all(map(names_every_failure, failed)):
            why = (
                f"the revert changes {drivers[0]}, which may decide which tests run, and the step doesn't report "
                "its tests one by one; have it write a JUnit file"
            )
            return Condition(Requirement.FIXES, State.UNKNOWN, why)
        driver = changed_meaning(failing, drivers, versions)
        if driver:
            return Condition(Requirement.FIXES, State.UNKNOWN, f"the revert changes how the tests are run, in {driver}")
        return None


def patch(clone: CloneHistory, revert: str) -> bytes:
    return clone.git("diff-tree", "-p", "--binary", "--full-index", f"{revert}^", revert, "--")


def bundle(clone: CloneHistory, revert: str) -> bytes:
    """For another checkout of HEAD to fetch the very same commit from."""
    clone.git("update-ref", REF, revert)
    return clone.git("bundle", "create", "-q", "-", REF, f"^{revert}^")
