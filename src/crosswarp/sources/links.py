"""Symbolic links among the project's files. What lies behind one can change while the link stays the same.

A link reaches a step as a link. What it leads to is never copied along, since a commit can hold a link to a secret.
"""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from crosswarp.git.calls import GitError, git
from crosswarp.sources.stamps import stamp
from crosswarp.storage import digest, file_digest, storable

_BEHIND = "+"


class Link(msgspec.Struct, frozen=True):
    name: str
    targets: tuple[str, ...]
    """What it names, and where that ends after any further links. Both are relative to the project."""
    absolute: bool
    """It leads to this machine's own files even from a scratch copy, and so to those that git ignores too."""

    @classmethod
    def read(cls, root: Path, name: str) -> "Link":
        text = (root / name).readlink()
        named = os.path.relpath((root / name).parent / text, root)
        final = os.path.relpath(os.path.realpath(root / name), root)
        return cls(name, (named, final), text.is_absolute())

    @property
    def leaves_project(self) -> bool:
        return self.absolute or any(target.split("/")[0] == ".." for target in self.targets)

    def reached(self, paths: Sequence[str]) -> Iterator[str]:
        """Pick from sorted paths the targets, what lies in them, and the links and submodules on the way to them."""
        for target in self.targets:
            if target == ".":
                yield from paths
            # `0` is the character after `/`.
            yield from paths[bisect_left(paths, f"{target}/") : bisect_left(paths, f"{target}0")]
            for step in (target, *map(str, Path(target).parents)):
                yield from paths[bisect_left(paths, step) : bisect_right(paths, step)]


def find_links(root: Path, names: Iterable[str]) -> list[Link]:
    return [Link.read(root, name) for name in names if (root / name).is_symlink()]


def link_digest(root: Path, name: str, project_files: Sequence[str]) -> str:
    """Hash a link together with what lies behind it. `project_files` must be sorted."""
    behind = {}
    waiting = [name]
    while waiting:
        path = waiting.pop()
        if storable(path) in behind:
            continue
        behind[storable(path)] = [file_digest(root / path)]
        if not (root / path).is_symlink():
            continue
        link = Link.read(root, path)
        if link.leaves_project:
            behind[storable(path)].append(stamp(os.path.realpath(root / path)))
        else:
            waiting += link.reached(project_files)
    return file_digest(root / name) + _BEHIND + digest(behind)


def without_targets(digests: dict[str, str]) -> dict[str, str]:
    """Drop what `link_digest` adds, which holds only on this machine."""
    return {name: value.partition(_BEHIND)[0] for name, value in digests.items()}


def links_to(changed: Collection[str], links: Sequence[Link]) -> list[str]:
    """List the links that lead to a changed path, directly or through one another."""
    found: list[str] = []
    newest = sorted(path.removesuffix("/") for path in changed)
    while newest:
        known = set(found)
        newest = sorted(link.name for link in links if link.name not in known and any(link.reached(newest)))
        found += newest
    return found


def links_beyond_git(root: Path, commit: str, links: Sequence[Link]) -> list[str]:
    """List the links that lead out of the project, to something that git can't show to be as it was at the commit."""
    found = []
    for link in links:
        if not link.leaves_project or not (root / link.name).exists():
            continue
        if link.absolute or not _is_unchanged(root, commit, link.targets):
            found.append(link.name)
    return found


def _is_unchanged(root: Path, commit: str, paths: Sequence[str]) -> bool:
    try:
        git(root, "--literal-pathspecs", "ls-files", "--error-unmatch", "--", *paths)
        git(root, "--literal-pathspecs", "diff", "--quiet", commit, "--", *paths)
    except GitError:
        return False
    return True
