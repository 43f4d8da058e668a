"""Tracks the targets of the symlinks among a project's files.

If `include/api.h` is a symlink to `../src/api.h`, an edit to src/api.h changes what a build reads, although the link
stays the same. So the cache and `--since` count a link as changed when its target has changed.

A step gets a link as a link. The target is never copied in its place, since a commit could link to a secret.
"""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import msgspec

from crosswarp.git.calls import GitError, git
from crosswarp.sources.stamps import stamp
from crosswarp.storage import digest, file_digest, valid_utf8

# A link's digest is the digest of the link itself, this separator, and the digest of its targets.
_DIGEST_SEPARATOR = "+"


class Link(msgspec.Struct, frozen=True):
    """A symbolic link in the project."""

    name: str
    """The link's own path, relative to the project."""
    targets: tuple[str, ...]
    """Its direct target, and its final target after any further links. Both are relative to the project."""
    absolute: bool
    """Whether its target is an absolute path. From a scratch copy, it then still leads to the original files."""

    @classmethod
    def read(cls, root: Path, name: str) -> "Link":
        """Read the link that lies at `name`."""
        path = root / name
        written = path.readlink()
        direct_target = os.path.relpath(path.parent / written, root)
        final_target = os.path.relpath(os.path.realpath(path), root)
        return cls(name, (direct_target, final_target), written.is_absolute())

    @property
    def leaves_project(self) -> bool:
        """Whether it can lead to something other than the project's files. An absolute link can reach ignored ones."""
        return self.absolute or any(target.split("/")[0] == ".." for target in self.targets)

    def depends_on(self, sorted_paths: Sequence[str]) -> list[str]:
        """Select the paths whose change would change what this link leads to.

        They are its targets, the files in them, and any link or submodule on the way to them.
        """
        found: list[str] = []
        for target in self.targets:
            found += _paths_in(target, sorted_paths)
            on_the_way = [str(parent) for parent in Path(target).parents]
            for path in (target, *on_the_way):
                # This slice is `[path]` if the path is in the list, and otherwise empty.
                found += sorted_paths[bisect_left(sorted_paths, path) : bisect_right(sorted_paths, path)]
        return found


def _paths_in(folder: str, sorted_paths: Sequence[str]) -> Sequence[str]:
    """Select the paths inside a folder, by binary search."""
    if folder == ".":
        return sorted_paths
    # `0` is the character after `/`, so exactly the paths that start with `folder/` sort between these two.
    first = bisect_left(sorted_paths, f"{folder}/")
    end = bisect_left(sorted_paths, f"{folder}0")
    return sorted_paths[first:end]


def find_links(root: Path, names: Iterable[str]) -> list[Link]:
    """Read those of the named files that are symbolic links."""
    return [Link.read(root, name) for name in names if (root / name).is_symlink()]


def link_digest(root: Path, name: str, sorted_project_files: Sequence[str]) -> str:
    """Hash a link together with the file or folder that it leads to, following any further links."""
    digests: dict[str, list[str]] = {}
    pending = [name]
    while pending:
        path = pending.pop()
        key = valid_utf8(path)  # `digest` needs valid text, and a file's name may be any bytes
        if key in digests:  # links can form a loop
            continue
        digests[key] = [file_digest(root / path)]
        if not (root / path).is_symlink():
            continue
        link = Link.read(root, path)
        if link.leaves_project:  # it may lead to a whole toolkit, so hash only sizes and times
            digests[key].append(stamp(os.path.realpath(root / path)))
        else:
            pending += link.depends_on(sorted_project_files)
    return file_digest(root / name) + _DIGEST_SEPARATOR + digest(digests)


def without_targets(digests: dict[str, str]) -> dict[str, str]:
    """Drop from each link's digest the part for its targets, which is valid only on this machine."""
    return {name: value.partition(_DIGEST_SEPARATOR)[0] for name, value in digests.items()}


def links_to(changed: Collection[str], links: Sequence[Link]) -> list[str]:
    """List the links that lead to a changed path, directly or through other links."""
    found: list[str] = []
    newly_changed = sorted(path.removesuffix("/") for path in changed)  # a submodule's path ends in `/`
    while newly_changed:
        known = set(found)
        remaining = [link for link in links if link.name not in known]
        newly_changed = sorted(link.name for link in remaining if link.depends_on(newly_changed))
        found += newly_changed
    return found


def links_beyond_git(root: Path, commit: str, links: Sequence[Link]) -> list[str]:
    """List the links that lead out of the project, where git can't confirm that the target is as at `commit`."""
    found = []
    for link in links:
        if not link.leaves_project or not (root / link.name).exists():
            continue
        # A relative link may leave the project but stay in its repository, as in a monorepo. Then git can check it.
        if link.absolute or not _are_tracked_and_unchanged(root, commit, link.targets):
            found.append(link.name)
    return found


def _are_tracked_and_unchanged(root: Path, commit: str, paths: Sequence[str]) -> bool:
    # The first command fails if a path is untracked, and the second if a path differs from the commit.
    try:
        git(root, "--literal-pathspecs", "ls-files", "--error-unmatch", "--", *paths)
        git(root, "--literal-pathspecs", "diff", "--quiet", commit, "--", *paths)
    except GitError:
        return False
    return True
