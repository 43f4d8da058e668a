"""The project's files, and the frozen copy of them that a run works from."""

import os
import tempfile
from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from crosswarp.errors import UsageError
from crosswarp.git.calls import GitError, git_paths, head
from crosswarp.git.changes import changes_since
from crosswarp.git.step_repository import START, StepHistory, write_repository
from crosswarp.matrix.globs import ignore_pattern
from crosswarp.matrix.model import Step
from crosswarp.sources.links import find_links, link_digest, links_to
from crosswarp.storage import UNSEEN_FOLDERS, copy_file, file_digest

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


def project_files(root: Path) -> list[str]:
    """All that git tracks or would offer to, in submodules too. Outside a repository, all that no .gitignore names."""
    try:
        listed = git_paths(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    except GitError:
        listed = []
    files = []
    for name in dict.fromkeys(listed or _walk(root, "", [])):
        path = root / name
        if not UNSEEN_FOLDERS.isdisjoint(name.split("/")):
            continue
        if path.is_symlink() or path.is_file():
            files.append(name)
        elif (path / ".git").exists():
            files += [f"{name.rstrip('/')}/{inner}" for inner in project_files(path)]
    return sorted(files)


def _walk(folder: Path, prefix: str, ignores: list[tuple[str, "GitIgnoreSpec"]]) -> Iterator[str]:
    if (folder / ".gitignore").is_file():
        ignores = [(prefix, _read_gitignore(folder / ".gitignore")), *ignores]
    for entry in os.scandir(folder):
        is_folder = entry.is_dir(follow_symlinks=False)
        name = prefix + entry.name + "/" * is_folder
        verdicts = (spec.check_file(name.removeprefix(base)).include for base, spec in ignores)
        if entry.name in UNSEEN_FOLDERS or next((verdict for verdict in verdicts if verdict is not None), False):
            continue
        if not is_folder:
            yield name
        elif not Path(entry, "pyvenv.cfg").exists():
            yield from _walk(Path(entry), name, ignores)


def _read_gitignore(path: Path) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    patterns = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig", errors="surrogateescape").split("\n"), 1):
        try:
            patterns.append(ignore_pattern(line))
        except ValueError as error:
            raise UsageError(f"{os.path.relpath(path)}:{number}: {error}") from None
    return GitIgnoreSpec.from_lines(patterns)


@cache
def _glob(pattern: str) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines([f"/{pattern}"])


def is_input(name: str, inputs: Collection[str] | None) -> bool:
    return inputs is None or any(
        pattern in (".", name)
        or name.startswith(f"{pattern}/")
        or (not set("*?[").isdisjoint(pattern) and _glob(pattern).match_file(name))
        for pattern in inputs
    )


def overlaps(changed: str, inputs: Collection[str] | None) -> bool:
    """Whether a changed path is an input or, being a submodule and so ending in `/`, may hold one."""
    *parts, name = changed.split("/")
    return is_input(changed, inputs) or (not name and any(_may_lie_under(p.split("/"), parts) for p in inputs or ()))


def _may_lie_under(pattern: list[str], folder: list[str]) -> bool:
    for wanted, name in zip(pattern, folder, strict=False):
        if wanted == "**":
            return True
        if not fnmatchcase(name, wanted):
            return False
    return len(pattern) > len(folder)


def _why_missing(root: Path, pattern: str) -> str:
    if pattern == ".git":
        return "no step gets that folder; give it `git: true` instead"
    if any(path.is_dir() and not any(path.iterdir()) for path in (root / pattern, *(root / pattern).parents)):
        return "its folder is empty; if that is a submodule, run `git submodule update --init --recursive`"
    return ("git ignores it" if (root / pattern).exists() else "there is no such file") + "; correct matrix.yaml"


def _outside(paths: Collection[str], names: Iterable[str]) -> list[str]:
    """List the names that are none of these paths, and lie in none of them."""
    folders = tuple(f"{path}/" for path in paths)
    return [name for name in names if name not in paths and not name.startswith(folders)]


class Snapshot:
    """Taken once, so that every variant builds the same sources, and the user can go on editing theirs."""

    def __init__(self, root: Path, folder: Path, steps: Iterable[Step], leave_out: Iterable[Path] = ()) -> None:
        """`leave_out` holds the files and folders that crosswarp wrote, by their real paths."""
        self.folder = folder
        self.commit = head(root)
        ours = {str(path.relative_to(root)) for path in leave_out if root in path.parents}
        self.names = _outside(ours, project_files(root))
        self._changed: list[str] = []
        if self.commit:
            self._changed = _outside(ours, [change.path for change in changes_since(root, self.commit)])
        if self._changed:
            self._changed += links_to(self._changed, find_links(root, self.names))
        self._inputs: dict[tuple[str, ...] | None, dict[str, str]] = {}
        self._digests: dict[str, str] = {}
        self._history: StepHistory | None = None
        self._repositories: dict[tuple[str, ...] | None, Path] = {}
        for step in steps:
            if step.inputs not in self._inputs:
                self._inputs[step.inputs] = self._copy(root, step)
            if step.git and self.commit and step.inputs not in self._repositories:
                self._history = self._history or StepHistory.read(root, self.commit)
                top = self._repositories[step.inputs] = Path(tempfile.mkdtemp(dir=folder.parent))
                edited = [name for name in self._changed if is_input(name, step.inputs)]
                write_repository(root, self._history, self.digests(step), edited, top)
                (top / START).write_bytes(self._history.prefix)

    def _copy(self, root: Path, step: Step) -> dict[str, str]:
        names = [name for name in self.names if is_input(name, step.inputs)]
        for pattern in step.inputs or ():
            if not any(is_input(name, [pattern]) for name in names):
                raise UsageError(f"`{pattern}` is in the `inputs` of `{step.name}`, but {_why_missing(root, pattern)}")
        for name in names:
            if name in self._digests:
                continue
            copy_file(root / name, self.folder / name)
            if (self.folder / name).is_symlink():
                self._digests[name] = link_digest(root, name, self.names)
            else:
                self._digests[name] = file_digest(self.folder / name)
        return {name: self._digests[name] for name in names}

    def history(self, step: Step) -> StepHistory | None:
        """What the step sees of git."""
        return self._history if step.git else None

    def digests(self, step: Step) -> dict[str, str]:
        return self._inputs[step.inputs]

    def files(self, step: Step) -> dict[str, Path]:
        """As a job takes them."""
        history = self.history(step)
        prefix = os.fsdecode(history.prefix) if history else ""
        files = {f"src/{prefix}{name}": self.folder / name for name in self.digests(step)}
        if history:
            top = self._repositories[step.inputs]
            files |= {f"src/{path.relative_to(top)}": path for path in (top / ".git").rglob("*") if path.is_file()}
            files[START] = top / START
        return files

    def is_dirty(self, step: Step, matrix_file: str) -> bool:
        return any(name == matrix_file or overlaps(name, step.inputs) for name in self._changed)
