"""Lists the files that differ between a commit and the working tree."""

import os
import tempfile
from pathlib import Path

import msgspec

from crosswarp.git.calls import SUBMODULE_MODE, git, git_paths, is_switched_on, rev_parse
from crosswarp.storage import UNSEEN_FOLDERS

_PLAIN_FILE_MODES = ("100644", "100755")  # a regular file and an executable one, but not a symlink


class Change(msgspec.Struct, frozen=True):
    """One file or submodule that differs."""

    path: str
    """The path of a submodule ends in `/`."""
    how: str
    """Completes "the file was ...": `added`, `deleted` or `changed`. A rename is a deletion and an addition."""
    old_blob: str | None = None
    """The hash of the old content. It is set only if a plain file's content changed, and its mode did not."""


def changes_since(root: Path, commit: str) -> list[Change]:
    """List the changes from the commit to the working tree, with paths relative to `root`."""
    tracked = {change.path: change for change in _diff(root, commit)}
    for change in _changes_hidden_from_diff(root, commit):
        tracked[change.path] = change

    changes = list(tracked.values())
    for path in git_paths(root, "ls-files", "-z", "--others", "--exclude-standard"):
        changes.append(Change(path, "added"))
    return [change for change in changes if UNSEEN_FOLDERS.isdisjoint(change.path.split("/"))]


def _diff(root: Path, commit: str, index: Path | None = None) -> list[Change]:
    """List the changes that `git diff` reports."""
    # Without this setting, a file that was only touched counts as changed.
    by_content = ("-c", "diff.autoRefreshIndex=true")
    options = ("-z", "--raw", "--no-abbrev", "--no-renames", "--relative", "--ignore-submodules=none")
    output = git_paths(root, *by_content, "diff", *options, commit, "--", index=index)

    # The output alternates between a record, ":OLD_MODE NEW_MODE OLD_BLOB NEW_BLOB STATUS", and its path.
    changes = []
    for record, path in zip(output[::2], output[1::2], strict=True):
        old_mode, new_mode, old_blob, _, status = record.lstrip(":").split()
        how = {"A": "added", "D": "deleted"}.get(status, "changed")
        if SUBMODULE_MODE in (old_mode, new_mode):
            changes.append(Change(f"{path}/", how))
        elif status == "M" and old_mode == new_mode and old_mode in _PLAIN_FILE_MODES:
            changes.append(Change(path, how, old_blob))
        else:
            changes.append(Change(path, how))
    return changes


def _changes_hidden_from_diff(root: Path, commit: str) -> list[Change]:
    """Find changes to files marked assume-unchanged or skip-worktree, which `git diff` omits. Submodules count too."""
    changes = []
    marked: dict[str, str] = {}  # path -> "MODE BLOB"
    for entry in git_paths(root, "ls-files", "-z", "-v", "--stage"):
        fields, _, path = entry.partition("\t")
        tag, mode, blob, _ = fields.split()
        # `ls-files -v` tags an assume-unchanged file in lower case, and a skip-worktree file with S.
        if tag.islower() or tag == "S":
            marked[path] = f"{mode} {blob}"
        if mode == SUBMODULE_MODE and _submodule_hides_changes(root / path):
            changes.append(Change(f"{path}/", "changed"))

    if marked and is_switched_on(root, "core.sparseCheckout"):
        # A sparse checkout marks the files that it leaves out. They are missing, but must not count as deleted.
        marked = {path: entry for path, entry in marked.items() if os.path.lexists(root / path)}
    if marked:
        changes += _diff_without_marks(root, commit, marked)
    return changes


def _submodule_hides_changes(folder: Path) -> bool:
    is_checked_out = (folder / ".git").exists()
    return is_checked_out and bool(_changes_hidden_from_diff(folder, "HEAD"))


def _diff_without_marks(root: Path, commit: str, marked: dict[str, str]) -> list[Change]:
    """Compare the marked files through a scratch index that has no marks, to avoid changing the user's index."""
    prefix = rev_parse(root, "--show-prefix")  # an index holds paths from the top of the repository
    entries = []
    for path, mode_and_blob in marked.items():
        entries.append(mode_and_blob.encode() + b"\t" + prefix + os.fsencode(path) + b"\0")

    # Turn off the settings that would mark the new entries again, or write into the user's .git.
    index_settings = ("-c", "core.ignoreStat=false", "-c", "core.splitIndex=false", "-c", "core.fsmonitor=false")
    with tempfile.TemporaryDirectory() as folder:
        index = Path(folder, "index")
        git(root, *index_settings, "update-index", "-z", "--index-info", stdin=b"".join(entries), index=index)
        changes = _diff(root, commit, index)
    # The scratch index lacks all the other files, so git reports those as deleted.
    return [change for change in changes if change.path.removesuffix("/") in marked]
