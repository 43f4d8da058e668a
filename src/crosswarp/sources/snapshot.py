"""Freezes a copy of the project's files for one run.

The copy is taken once, at the start. So every variant builds the same sources, and the user can go on editing theirs.
Only files that are inputs of some step are copied.

A step with `git: true` also gets a small git repository around its files, for tools such as `git describe`.
"""

import os
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

from crosswarp.errors import UsageError
from crosswarp.git.calls import head
from crosswarp.git.changes import changes_since
from crosswarp.git.step_repository import START_FOLDER_FILE, StepHistory, write_repository
from crosswarp.matrix.model import Step
from crosswarp.sources.files import project_files
from crosswarp.sources.inputs import is_input, overlaps
from crosswarp.sources.links import find_links, link_digest, links_to
from crosswarp.storage import copy_file, file_digest

_Inputs = tuple[str, ...] | None
"""A step's `inputs`. Steps with the same inputs share their digests and their git repository."""


class Snapshot:
    """A frozen copy of the files that some steps need, with a digest of each."""

    def __init__(self, root: Path, folder: Path, steps: Iterable[Step], leave_out: Iterable[Path] = ()) -> None:
        """Copy the steps' inputs from `root` to `folder`.

        `leave_out` holds the resolved paths of crosswarp's own output, such as an export, which is never an input.
        """
        self.folder = folder
        self.commit = head(root)
        self._root = root
        own_output = {str(path.relative_to(root)) for path in leave_out if root in path.parents}
        self.names = _without(project_files(root), own_output)
        """The paths of all of the project's files, copied or not."""
        self._uncommitted = self._find_uncommitted(own_output)

        self._file_digests: dict[str, str] = {}
        self._digests_by_inputs: dict[_Inputs, dict[str, str]] = {}
        self._history: StepHistory | None = None
        self._repository_by_inputs: dict[_Inputs, Path] = {}
        for step in steps:
            if step.inputs not in self._digests_by_inputs:
                self._copy_inputs(step)
            if step.git and self.commit and step.inputs not in self._repository_by_inputs:
                self._write_repository(step, self.commit)

    def digests(self, step: Step) -> dict[str, str]:
        """Map each of a step's input files to its digest."""
        return self._digests_by_inputs[step.inputs]

    def history(self, step: Step) -> StepHistory | None:
        """Give the git history that a step sees. It sees none unless it says `git: true`."""
        if not step.git:
            return None
        return self._history

    def files(self, step: Step) -> dict[str, Path]:
        """Map each path in the workspace of a step's job to the frozen file that goes there."""
        history = self.history(step)
        # Sources go in the workspace's `src/`. With git, `src/` is the top of the repository, and `history.prefix` is
        # the project's folder within it, such as `libs/ops/`.
        project_folder = "src/"
        if history:
            project_folder += os.fsdecode(history.prefix)
        files = {project_folder + name: self.folder / name for name in self.digests(step)}
        if history:
            repository = self._repository_by_inputs[step.inputs]
            for path in (repository / ".git").rglob("*"):
                if path.is_file():
                    files[f"src/{path.relative_to(repository)}"] = path
            files[START_FOLDER_FILE] = repository / START_FOLDER_FILE
        return files

    def is_dirty(self, step: Step, matrix_file: str) -> bool:
        """Tell whether a step's inputs, or the matrix, differ from the commit."""
        return any(name == matrix_file or overlaps(name, step.inputs) for name in self._uncommitted)

    def _find_uncommitted(self, own_output: Collection[str]) -> list[str]:
        """List the paths that differ from the commit, and the links that lead to them."""
        if not self.commit:
            return []
        changed = [change.path for change in changes_since(self._root, self.commit)]
        changed = _without(changed, own_output)
        if not changed:
            return []
        links = find_links(self._root, self.names)
        return changed + links_to(changed, links)

    def _copy_inputs(self, step: Step) -> None:
        """Copy the step's inputs that aren't copied yet. Raises UsageError if an entry of `inputs` matches no file."""
        names = [name for name in self.names if is_input(name, step.inputs)]
        for pattern in step.inputs or ():
            if not any(is_input(name, [pattern]) for name in names):
                reason = _why_missing(self._root, pattern)
                raise UsageError(f"`{pattern}` is in the `inputs` of `{step.name}`, but {reason}")
        for name in names:
            if name not in self._file_digests:
                self._file_digests[name] = self._copy_file(name)
        self._digests_by_inputs[step.inputs] = {name: self._file_digests[name] for name in names}

    def _copy_file(self, name: str) -> str:
        """Copy one file, and return its digest."""
        copy = self.folder / name
        copy_file(self._root / name, copy)
        if copy.is_symlink():
            # The link is resolved in the original tree, since its target may not be among the copied files.
            return link_digest(self._root, name, self.names)
        # The copy is hashed, since the user may be editing the original.
        return file_digest(copy)

    def _write_repository(self, step: Step, commit: str) -> None:
        """Write the small git repository that a step with `git: true` finds around its sources."""
        if self._history is None:
            self._history = StepHistory.read(self._root, commit)
        repository = Path(tempfile.mkdtemp(dir=self.folder.parent))
        edited = [name for name in self._uncommitted if is_input(name, step.inputs)]
        write_repository(self._root, self._history, self.digests(step), edited, repository)
        # This file tells the job in which folder of the repository to start.
        (repository / START_FOLDER_FILE).write_bytes(self._history.prefix)
        self._repository_by_inputs[step.inputs] = repository


def _without(names: Iterable[str], left_out: Collection[str]) -> list[str]:
    """Drop the names that are in `left_out`, or that lie in one of its folders."""
    folders = tuple(f"{path}/" for path in left_out)
    return [name for name in names if name not in left_out and not name.startswith(folders)]


def _why_missing(root: Path, pattern: str) -> str:
    """Say why an entry of `inputs` matches none of the project's files, and what to do about it."""
    if pattern == ".git":
        return "no step gets that folder; give it `git: true` instead"
    path = root / pattern
    # A submodule that isn't checked out is an empty folder, and the input may be that folder or a path inside it.
    for folder in (path, *path.parents):
        if folder.is_dir() and not any(folder.iterdir()):
            return "its folder is empty; if that is a submodule, run `git submodule update --init --recursive`"
    if path.exists():
        return "git ignores it; correct matrix.yaml"
    return "there is no such file; correct matrix.yaml"
