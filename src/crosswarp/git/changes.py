"""What differs between a commit and the working tree."""

import os
import tempfile
from pathlib import Path

import msgspec

from crosswarp.git.calls import git, git_paths, git_text
from crosswarp.storage import UNSEEN_FOLDERS

_SUBMODULE = "160000"


class Change(msgspec.Struct, frozen=True):
    path: str
    """A submodule's ends in `/`."""
    how: str
    """`added`, `deleted` or `changed`. A rename is a deletion and an addition."""
    old_blob: str | None = None
    """Set only where a plain file's content changed, and nothing else about it did."""


def changes_since(root: Path, commit: str) -> list[Change]:
    """List the changes from the commit to the working tree, with paths relative to `root`."""
    changes = {change.path: change for change in _diff(root, commit)}
    for change in _overlooked_changes(root, commit):
        changes[change.path] = change
    untracked = git_paths(root, "ls-files", "-z", "--others", "--exclude-standard")
    found = [*changes.values(), *(Change(path, "added") for path in untracked)]
    return [change for change in found if UNSEEN_FOLDERS.isdisjoint(change.path.split("/"))]


def _diff(root: Path, commit: str, index: Path | None = None) -> list[Change]:
    by_content = ("-c", "diff.autoRefreshIndex=true")
    options = ("-z", "--raw", "--no-abbrev", "--no-renames", "--relative", "--ignore-submodules=none")
    words = git_paths(root, *by_content, "diff", *options, commit, "--", index=index)
    changes = []
    for record, path in zip(words[::2], words[1::2], strict=True):
        old_mode, new_mode, blob, _, status = record.lstrip(":").split()
        if _SUBMODULE in (old_mode, new_mode):
            changes.append(Change(f"{path}/", _how(status)))
        elif status == "M" and old_mode == new_mode and old_mode.startswith("100"):
            changes.append(Change(path, "changed", blob))
        else:
            changes.append(Change(path, _how(status)))
    return changes


def _how(status: str) -> str:
    return {"A": "added", "D": "deleted"}.get(status, "changed")


def _overlooked_changes(root: Path, commit: str) -> list[Change]:
    """Find the changes to files that are marked assume-unchanged or skip-worktree, in submodules too."""
    changes = []
    marked = {}
    for entry in git_paths(root, "ls-files", "-z", "-v", "--stage"):
        fields, _, path = entry.partition("\t")
        tag, mode, blob, _ = fields.split()
        if tag.islower() or tag == "S":
            marked[path] = f"{mode} {blob}"
        if mode == _SUBMODULE and (root / path / ".git").exists() and _overlooked_changes(root / path, "HEAD"):
            changes.append(Change(f"{path}/", "changed"))
    if marked and git_text(root, "config", "--type=bool", "--default=false", "core.sparseCheckout") == "true":
        # What a sparse checkout leaves out was not deleted.
        marked = {path: entry for path, entry in marked.items() if os.path.lexists(root / path)}
    if marked:
        changes += _diff_unmarked(root, commit, marked)
    return changes


def _diff_unmarked(root: Path, commit: str, entries: dict[str, str]) -> list[Change]:
    """Compare these files by way of a scratch index that has no marks, so that the user's stays as it is."""
    prefix = git(root, "rev-parse", "--show-prefix").removesuffix(b"\n")
    listing = b"".join(b"%s\t%s\0" % (entry.encode(), prefix + os.fsencode(path)) for path, entry in entries.items())
    plain = ("-c", "core.ignoreStat=false", "-c", "core.splitIndex=false", "-c", "core.fsmonitor=false")
    with tempfile.TemporaryDirectory() as folder:
        index = Path(folder, "index")
        git(root, *plain, "update-index", "-z", "--index-info", stdin=listing, index=index)
        return [change for change in _diff(root, commit, index) if change.path.removesuffix("/") in entries]
