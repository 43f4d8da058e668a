"""Condition 6: whether a release holds a commit, or a copy of it."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from crosswarp.git import GitError
from crosswarp.triage.evidence import short
from crosswarp.triage.history import History
from crosswarp.triage.model import Commit, Condition, Rule, State


def unreleased(clone: History, culprit: Commit, patterns: Sequence[str]) -> Condition:
    gaps = ["the clone is shallow, and its history could not be fetched"] if clone.is_shallow else []
    gaps += _fetch_tags(clone, patterns)
    tags = {ref: name for ref, name in _tags(clone).items() if _matches(name, patterns)}
    if holder := _released_copy(clone, culprit, tags):
        holding = clone.text("for-each-ref", "--format=%(refname)", "--sort=version:refname", "--contains", holder)
        tag = next(tags[ref] for ref in holding.split() if ref in tags)
        how = "" if holder == culprit.hash else f", as {short(holder)}"
        return Condition(Rule.UNRELEASED, State.FAILS, f"it was released in {tag}{how}")
    if gaps:
        return Condition(Rule.UNRELEASED, State.UNKNOWN, f"it may have been released: {gaps[0]}")
    evidence = (
        f"no tag matching {', '.join(patterns)} holds it or an equal patch (tags checked: {len(set(tags.values()))})"
    )
    return Condition(Rule.UNRELEASED, State.HOLDS, evidence)


def _matches(tag: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(tag, pattern) for pattern in patterns)


def _tags(clone: History) -> dict[str, str]:
    """Ref -> the tag's name. A remote's are kept apart, since a local tag of the same name may differ."""
    refs = clone.text("for-each-ref", "--format=%(refname)", "refs/tags", "refs/released").split()
    return {ref: ref.split("/", 2 if ref.startswith("refs/tags/") else 3)[-1] for ref in refs}


def _fetch_tags(clone: History, patterns: Sequence[str]) -> list[str]:
    """A clone may have been made without tags, or before the newest. Returns what could not be had."""
    gaps = []
    known = set(clone.text("for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/tags").splitlines())
    for index, remote in enumerate(clone.remotes):
        try:
            theirs = clone.remote_tags(remote)
            if new := [tag for tag, at in theirs.items() if _matches(tag, patterns) and f"{tag} {at}" not in known]:
                clone.fetch(remote, *(f"+refs/tags/{tag}:refs/released/{index}/{tag}" for tag in new))
        except GitError:  # its message may hold a URL with a password
            gaps.append(f"the tags of `{remote}` could not be fetched; try `git ls-remote --tags {remote}`")
    return gaps


def _released_copy(clone: History, culprit: Commit, tags: Iterable[str]) -> str | None:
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


def _patch_ids(clone: History, commits: Sequence[str]) -> dict[str, str]:
    """Without context, which differs on a release branch."""
    listed = "".join(f"{commit}\n" for commit in commits).encode()
    patches = clone.git("diff-tree", "--stdin", "-p", "-U0", "--full-index", stdin=listed)
    return dict(map(str.split, clone.git("patch-id", "--stable", stdin=patches).decode().splitlines()))
