"""Makes the repository that a step with `git: true` gets, so that its build can take a version from git.

The repository is built from scratch. It holds HEAD's ancestry, its tags, and the step's own files: enough for
`git describe --dirty`. The user's settings, remotes, hooks, other branches and old file contents never enter it.
"""

import os
from collections.abc import Collection, Sequence
from pathlib import Path

import msgspec

from crosswarp.git.calls import git, git_paths, git_text, internal_path, rev_parse
from crosswarp.git.trees import TreeEntry, tree_entries

START_FOLDER_FILE = "start"
"""The name of a file in a job's folder, which holds the project's path within its repository.

With `git: true`, the job's `src` folder is the repository's root, and the project may be a subfolder of it. So
sources/snapshot.py writes this file, and the script in runtimes/workspace.py changes to that subfolder first.
"""

# Format version 1 allows the SHA-256 extension below. The other settings override the user's global git config, which
# could run hooks or a file monitor, split the index into several files, or reset our skip-worktree marks.
_CONFIG = f"""\
[core]
repositoryFormatVersion = 1
hooksPath = {os.devnull}
fsmonitor = false
splitIndex = false
sparseCheckout = false
"""
_SHA256_CONFIG = "[extensions]\nobjectFormat = sha256\n"
_SHA256_LENGTH = 64  # hex digits in a commit's hash; SHA-1 has 40


class StepHistory(msgspec.Struct, frozen=True):
    """All that a step's repository depends on, besides the step's inputs."""

    commit: str
    branch: bytes
    """A full ref such as `refs/heads/main`, or `HEAD` if no branch is checked out."""
    tags: bytes
    """One line of `HASH REF` for each tag, as in git's packed-refs file."""
    shallow: bytes
    """The content of git's `shallow` file, which lists the commits where history is cut. Empty for a full clone."""
    prefix: bytes
    """The project's folder within the repository."""

    @classmethod
    def read(cls, project_root: Path, commit: str) -> "StepHistory":
        """Read the history of the project in `project_root`, where `commit` is checked out."""
        shallow_file = internal_path(project_root, "shallow")
        shallow = b""
        if shallow_file.exists():
            shallow = shallow_file.read_bytes()
        return cls(
            commit=commit,
            branch=rev_parse(project_root, "--symbolic-full-name", "HEAD"),
            tags=git(
                project_root, "for-each-ref", "--merged", commit, "--format=%(objectname) %(refname)", "refs/tags"
            ),
            shallow=shallow,
            prefix=rev_parse(project_root, "--show-prefix"),
        )


def write_repository(
    project_root: Path, history: StepHistory, inputs: Collection[str], edited: Collection[str], destination: Path
) -> None:
    """Make the repository `destination`/.git for a step of the project in `project_root`.

    `inputs` are the files that the step sees, and `edited` those that differ from the commit.
    """
    prefix = os.fsdecode(history.prefix)
    input_paths = {prefix + name for name in inputs}
    edited_paths = {prefix + name for name in edited}
    entries = tree_entries(project_root, history.commit)

    _write_refs_and_config(destination / ".git", history)
    _copy_objects(project_root, destination, history, entries, input_paths | edited_paths)
    _write_index(destination, history.commit, entries, edited_paths)
    _switch_off_submodule_updates(project_root, destination, entries)


def _write_refs_and_config(git_folder: Path, history: StepHistory) -> None:
    (git_folder / "objects/pack").mkdir(parents=True)
    (git_folder / "refs").mkdir()
    (git_folder / "refs/.keep").touch()  # git needs the folder, and only files are copied into a job

    commit = history.commit.encode()
    if history.branch == b"HEAD":
        (git_folder / "HEAD").write_bytes(commit)
        (git_folder / "packed-refs").write_bytes(history.tags)
    else:
        (git_folder / "HEAD").write_bytes(b"ref: " + history.branch)
        (git_folder / "packed-refs").write_bytes(history.tags + commit + b" " + history.branch + b"\n")

    config = _CONFIG
    if len(commit) == _SHA256_LENGTH:
        config += _SHA256_CONFIG
    (git_folder / "config").write_bytes(config.encode())
    if history.shallow:
        (git_folder / "shallow").write_bytes(history.shallow)


def _copy_objects(
    project_root: Path, destination: Path, history: StepHistory, entries: Sequence[TreeEntry], files: set[str]
) -> None:
    """Copy every commit and tag, the tree objects of the newest commit, and only the blobs of `files`."""
    tips = [history.commit.encode()]
    for line in history.tags.splitlines():
        tips.append(line.split()[0])
    without_trees = ("--objects", "--no-object-names", "--filter=tree:0")
    objects = git(project_root, "rev-list", *without_trees, "--stdin", stdin=b"\n".join(tips) + b"\n").split()

    objects.append(git_text(project_root, "rev-parse", f"{history.commit}^{{tree}}").encode())
    for entry in entries:
        if entry.kind == "tree" or (entry.kind == "blob" and entry.path in files):
            objects.append(entry.hash.encode())

    # `--window=0` skips the search for deltas, which is slow.
    pack = git(project_root, "pack-objects", "-q", "--window=0", "--stdout", stdin=b"\n".join(objects) + b"\n")
    git(destination, "index-pack", "--stdin", stdin=pack)


def _write_index(destination: Path, commit: str, entries: Sequence[TreeEntry], edited: set[str]) -> None:
    """Fill the index from the commit.

    Only the step's inputs are copied into a job, so git would report the other files as deleted. To prevent that,
    every unedited file is marked skip-worktree.
    """
    git(destination, "read-tree", commit)
    unedited = []
    for entry in entries:
        if entry.kind != "tree" and entry.path not in edited:
            unedited.append(os.fsencode(entry.path) + b"\0")
    git(destination, "update-index", "--skip-worktree", "-z", "--stdin", stdin=b"".join(unedited))


def _switch_off_submodule_updates(project_root: Path, destination: Path, entries: Sequence[TreeEntry]) -> None:
    """Make a build's own `git submodule update` do nothing, since submodules arrive as plain files."""
    for entry in entries:
        if entry.path != ".gitmodules":
            continue
        for key in git_paths(project_root, "config", "--blob", entry.hash, "--list", "--name-only", "-z"):
            if key.endswith(".path"):  # as in submodule.NAME.path
                git(destination, "config", f"{key.removesuffix('.path')}.update", "none")
