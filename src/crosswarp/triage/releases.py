"""Condition 6: whether a release holds a commit, or a copy of it."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from crosswarp.git.calls import GitError, git_text
from crosswarp.git.history import CloneHistory, Commit
from crosswarp.matrix.model import RELEASE_TAGS
from crosswarp.triage.evidence import short
from crosswarp.triage.model import Condition, Requirement, State

_VERSION = re.compile(r"\d[._]\d")
_ADVICE = "set `release-tags` in matrix.yaml to the tags that mark a release"


def unreleased(clone: CloneHistory, culprit: Commit, patterns: Sequence[str]) -> Condition:
    gaps = []
    if clone.is_shallow:
        gaps.append("the clone is shallow, and its history could not be fetched")
    remote_names, unanswered = _fetch_tags(clone, patterns)
    gaps += unanswered
    tags = _tags(clone)

    releases = {ref: name for ref, name in tags.items() if _matches(name, patterns)}
    holder = _holder(clone, culprit, releases)
    if holder:
        return _released(holder)
    if gaps:
        return _unknown(gaps[0])
    names = remote_names | set(tags.values())
    if names and not releases:
        return _none_matches(names, patterns)

    doubtful = {ref: name for ref, name in tags.items() if _is_doubtful(name, patterns)}
    holder = _holder(clone, culprit, doubtful)
    if holder:
        return _unknown(f"it is in {holder}, which looks like a version; {_ADVICE}")
    checked = len(set(releases.values()))
    evidence = f"no tag matching {', '.join(patterns)} holds it or an equal patch (tags checked: {checked})"
    return Condition(Requirement.UNRELEASED, State.HOLDS, evidence)


def tagged_since(root: Path, culprit: str, patterns: Sequence[str]) -> Condition | None:
    """Check a stored verdict against the tags that this repository has now. None if they don't speak against it."""
    try:
        holding = git_text(root, "tag", "--no-column", "--sort=version:refname", "--contains", culprit).split()
    except GitError:  # a shallow clone lacks the culprit, and triage has already asked the remotes
        return None
    for name in holding:
        if _matches(name, patterns):
            return _released(name)
    names = git_text(root, "tag", "--no-column").split()
    if holding and not any(_matches(name, patterns) for name in names):
        return _none_matches(holding, patterns)
    return None


def _released(holder: str) -> Condition:
    return Condition(Requirement.UNRELEASED, State.FAILS, f"it was released in {holder}")


def _unknown(why: str) -> Condition:
    return Condition(Requirement.UNRELEASED, State.UNKNOWN, f"it may have been released: {why}")


def _none_matches(names: Iterable[str], patterns: Sequence[str]) -> Condition:
    return _unknown(f"there are tags, such as {max(names)}, and none matches {', '.join(patterns)}; {_ADVICE}")


def _is_doubtful(tag: str, patterns: Sequence[str]) -> bool:
    """Tell whether the default patterns may have missed a release, as when a project went from `v1.0` to `lib-1.1`."""
    return tuple(patterns) == RELEASE_TAGS and not _matches(tag, patterns) and bool(_VERSION.search(tag))


def _holder(clone: CloneHistory, culprit: Commit, tags: dict[str, str]) -> str | None:
    """Name the first of these tags that holds the culprit, or a copy of it."""
    commit = _released_copy(clone, culprit, tags)
    if not commit:
        return None
    holding = clone.text("for-each-ref", "--format=%(refname)", "--sort=version:refname", "--contains", commit)
    tag = next(tags[ref] for ref in holding.split() if ref in tags)
    if commit == culprit.hash:
        return tag
    return f"{tag}, as {short(commit)}"


def _matches(tag: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(tag, pattern) for pattern in patterns)


def _tags(clone: CloneHistory) -> dict[str, str]:
    """Ref -> the tag's name. A remote's are kept apart, since a local tag of the same name may differ."""
    refs = clone.text("for-each-ref", "--format=%(refname)", "refs/tags", "refs/released").split()
    return {ref: ref.split("/", 2 if ref.startswith("refs/tags/") else 3)[-1] for ref in refs}


def _fetch_tags(clone: CloneHistory, patterns: Sequence[str]) -> tuple[set[str], list[str]]:
    """Fetch the tags that may mark a release: a clone may have been made without tags, or before the newest.

    Returns the names of all the remotes' tags, and what could not be had.
    """
    names: set[str] = set()
    gaps = []
    known = set(clone.text("for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/tags").splitlines())
    for index, remote in enumerate(clone.remotes):
        try:
            theirs = clone.remote_tags(remote)
            names.update(theirs)
            wanted = [tag for tag in theirs if _matches(tag, patterns) or _is_doubtful(tag, patterns)]
            new = [tag for tag in wanted if f"{tag} {theirs[tag]}" not in known]
            if new:
                clone.fetch(remote, *(f"+refs/tags/{tag}:refs/released/{index}/{tag}" for tag in new))
        except GitError:  # its message may hold a URL with a password
            gaps.append(f"the tags of `{remote}` could not be fetched; try `git ls-remote --tags {remote}`")
    return names, gaps


def _released_copy(clone: CloneHistory, culprit: Commit, tags: Iterable[str]) -> str | None:
    parent = culprit.parents[0]
    since = "".join(f"{ref}\n" for ref in (*tags, f"^{parent}")).encode()
    released = clone.git("rev-list", "--stdin", stdin=since).decode().split()
    brought = clone.text("rev-list", culprit.hash, f"^{parent}", "--").split()  # more than one, for a merge
    if held := set(brought).intersection(released):
        return next(commit for commit in brought if commit in held)
    if not released:
        return None
    ours = _patch_ids(clone, [f"{culprit.hash} {parent}", *brought])
    if copies := [commit for patch, commit in _patch_ids(clone, released).items() if patch in ours]:
        return copies[0]
    # A pick that met a conflict has another patch, but `cherry-pick -x` names its origin.
    greps = [f"--grep=cherry picked from commit {commit}" for commit in brought[:1000]]
    return clone.git("rev-list", "-1", "-F", *greps, "--stdin", stdin=since).decode().strip() or None


def _patch_ids(clone: CloneHistory, commits: Sequence[str]) -> dict[str, str]:
    """Without context, which differs on a release branch."""
    listed = "".join(f"{commit}\n" for commit in commits).encode()
    patches = clone.git("diff-tree", "--stdin", "-p", "-U0", "--full-index", stdin=listed)
    return dict(map(str.split, clone.git("patch-id", "--stable", stdin=patches).decode().splitlines()))
