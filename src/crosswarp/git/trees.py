"""Lists what a commit holds."""

from pathlib import Path
from typing import NamedTuple

from crosswarp.git.calls import git_paths


class TreeEntry(NamedTuple):
    """One line of `git ls-tree`."""

    mode: str
    kind: str
    """`blob` for a file, `tree` for a folder, and `commit` for a submodule."""
    hash: str
    path: str
    """The path from the top of the repository."""


def tree_entries(repository: Path, commit: str) -> list[TreeEntry]:
    """List every file, folder and submodule of a commit."""
    entries = []
    for line in git_paths(repository, "ls-tree", "-r", "-t", "-z", "--full-tree", commit):
        fields, _, path = line.partition("\t")
        mode, kind, object_hash = fields.split()
        entries.append(TreeEntry(mode, kind, object_hash, path))
    return entries
