"""Tells whether a release contains the culprit, or a cherry-pick of it.

Users may rely on a commit that was released, so triage then advises a fix and not a revert. A release is a tag that
matches the `release-tags` patterns of matrix.yaml, here or on a remote. The requirement UNRELEASED comes out so:

    FAILS      the culprit is in v1.2
    UNKNOWN    it is in lib-1.2, which matches no pattern but looks like a release; or some tags can't be seen
    HOLDS      it is in no such tag
"""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from crosswarp.git.calls import GitError
from crosswarp.git.history import CloneHistory, Commit
from crosswarp.matrix.model import RELEASE_TAGS
from crosswarp.triage.model import Condition, Requirement, State
from crosswarp.triage.wording import short

# What makes a tag look like a version: the `1.2` of `kernels-1.2`, or the `1_2` of `REL_1_2`.
_VERSION_NUMBER = re.compile(r"\d[._]\d")
# What else may mark a release: any number, as in `release-2026-12-01` or `r42`, or a word such as `stable`.
_RELEASE_SIGN = re.compile(r"\d|release|stable|final", re.IGNORECASE)
# What marks a tag as made by automation, as in `nightly-2026-12-01` or `ciflow/trunk/123`.
_AUTOMATION_SIGN = re.compile(r"nightly|snapshot|ciflow|^ci[/-]|^pr[/-]", re.IGNORECASE)
_ADVICE = "set `release-tags` in matrix.yaml to the tags that mark a release"
_FETCHED_TAGS = "refs/released"
"""A remote's tags are fetched to refs/released/NUMBER/TAG, since a local tag of the same name may differ."""
_MOST_COMMITS_SEARCHED_FOR = 1000
"""This many `--grep` options still fit on a command line."""


class _RemoteTags(NamedTuple):
    names: set[str]
    """The name of every tag on the remotes, whether or not it was fetched."""
    unreachable_remotes: list[str]
    """The remotes whose tags could not be fetched."""


def check_unreleased(clone: CloneHistory, culprit: Commit, patterns: Sequence[str]) -> Condition:
    """Check that no release holds the culprit. If the tags can't settle that, the answer is unknown."""
    remote_tags = _fetch_remote_tags(clone, patterns)
    condition = _judge_tags(clone, culprit, patterns, remote_tags.names)
    # A release that was found settles it. Finding none proves something only if all history and tags were seen.
    if condition.state is State.FAILS:
        return condition
    if clone.is_shallow:
        return _unknown("the clone is shallow, and its history could not be fetched")
    if remote_tags.unreachable_remotes:
        remote = remote_tags.unreachable_remotes[0]
        return _unknown(f"the tags of `{remote}` could not be fetched; try `git ls-remote --tags {remote}`")
    return condition


def recheck_unreleased(clone: CloneHistory, culprit: Commit, patterns: Sequence[str]) -> Condition | None:
    """Check the current local and remote tags again for `--resume`. None if the culprit still looks unreleased.

    An unreachable remote is ignored here, because its tags were checked in the original triage. The CI job that
    resumes has just fetched all the tags, and keeps no credentials with which to ask again.
    """
    if not clone.has(culprit.hash) or not clone.has(culprit.parents[0]):  # a shallow clone that could not be deepened
        return None
    remote_tags = _fetch_remote_tags(clone, patterns)
    condition = _judge_tags(clone, culprit, patterns, remote_tags.names)
    if condition.state is State.HOLDS:
        return None
    return condition


def _judge_tags(clone: CloneHistory, culprit: Commit, patterns: Sequence[str], remote_names: set[str]) -> Condition:
    """Look for the culprit in the tags that the clone has. `remote_names` are all the tags of its remotes."""
    tags = _tag_names_by_ref(clone)
    releases = {ref: name for ref, name in tags.items() if _is_release(name, patterns)}
    release = _first_tag_holding(clone, culprit, releases)
    if release:
        return _released(release)

    # No known release contains the culprit. Check whether the patterns may have missed a release.
    all_names = remote_names | set(tags.values())
    if all_names and not releases:  # the project has tags and no pattern matches any, so the patterns may be wrong
        return _no_tag_matches(all_names, patterns)
    doubtful_tags = {ref: name for ref, name in tags.items() if _may_be_missed_release(name, patterns)}
    doubtful_tag = _first_tag_holding(clone, culprit, doubtful_tags)
    if doubtful_tag:
        return _unknown(f"it is in {doubtful_tag}, which looks like a version; {_ADVICE}")

    release_count = len(set(releases.values()))
    evidence = f"no tag matching {', '.join(patterns)} holds it or an equal patch (tags checked: {release_count})"
    return Condition(Requirement.UNRELEASED, State.HOLDS, evidence)


def _released(release: str) -> Condition:
    return Condition(Requirement.UNRELEASED, State.FAILS, f"it was released in {release}")


def _unknown(why: str) -> Condition:
    return Condition(Requirement.UNRELEASED, State.UNKNOWN, f"it may have been released: {why}")


def _no_tag_matches(names: Iterable[str], patterns: Sequence[str]) -> Condition:
    return _unknown(f"there are tags, such as {max(names)}, and none matches {', '.join(patterns)}; {_ADVICE}")


def _is_release(tag: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(tag, pattern) for pattern in patterns)


def _may_be_missed_release(tag: str, patterns: Sequence[str]) -> bool:
    """Tell whether the default patterns may have missed a release, as when a project went from `v1.0` to `lib-1.1`."""
    if tuple(patterns) != RELEASE_TAGS:  # the project has said what its releases are
        return False
    if _is_release(tag, patterns):
        return False
    if _VERSION_NUMBER.search(tag):
        return True
    return bool(_RELEASE_SIGN.search(tag)) and not _AUTOMATION_SIGN.search(tag)


def _tag_names_by_ref(clone: CloneHistory) -> dict[str, str]:
    """Map the ref of each local or fetched tag to its name: `refs/tags/v1.0` and `refs/released/0/v1.0` to `v1.0`."""
    names = {}
    for ref in clone.text("for-each-ref", "--format=%(refname)", "refs/tags", _FETCHED_TAGS).split():
        if ref.startswith("refs/tags/"):
            names[ref] = ref.removeprefix("refs/tags/")
        else:
            _remote_number, _, name = ref.removeprefix(f"{_FETCHED_TAGS}/").partition("/")
            names[ref] = name
    return names


def _fetch_remote_tags(clone: CloneHistory, patterns: Sequence[str]) -> _RemoteTags:
    """Fetch the tags that may mark a release, since a clone may have been made without tags, or before the newest."""
    # Each line is "NAME HASH": `strip=2` removes "refs/tags/".
    local_tags = set(clone.text("for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/tags").splitlines())
    remote_tags = _RemoteTags(names=set(), unreachable_remotes=[])
    for number, remote in enumerate(clone.remotes):
        try:
            refspecs = []
            for name, object_hash in clone.remote_tags(remote).items():
                remote_tags.names.add(name)
                may_be_release = _is_release(name, patterns) or _may_be_missed_release(name, patterns)
                if may_be_release and f"{name} {object_hash}" not in local_tags:
                    refspecs.append(f"+refs/tags/{name}:{_FETCHED_TAGS}/{number}/{name}")
            if refspecs:
                clone.fetch(remote, *refspecs)
        except GitError:  # its message is dropped, since it may hold a URL with a password
            remote_tags.unreachable_remotes.append(remote)
    return remote_tags


def _first_tag_holding(clone: CloneHistory, culprit: Commit, names_by_ref: dict[str, str]) -> str | None:
    """Name the lowest version tag that contains the culprit (`v1.1`) or a copy of it (`v1.1, as 0123456789`)."""
    commit = _find_in_tags(clone, culprit, names_by_ref)
    if not commit:
        return None
    refs = clone.text("for-each-ref", "--format=%(refname)", "--sort=version:refname", "--contains", commit).split()
    names = [names_by_ref[ref] for ref in refs if ref in names_by_ref]
    if commit == culprit.hash:
        return names[0]
    return f"{names[0]}, as {short(commit)}"


def _find_in_tags(clone: CloneHistory, culprit: Commit, refs: Iterable[str]) -> str | None:
    """Find a commit, in the history of these tags, that is the culprit, a commit it merged, or a cherry-pick."""
    parent = culprit.parents[0]
    # List the commits that are in the tags, but not in the history of the culprit's parent (`^parent`).
    tags_since_parent = _as_lines([*refs, f"^{parent}"])
    tagged_commits = clone.text("rev-list", "--stdin", stdin=tags_since_parent).split()
    if not tagged_commits:
        return None

    # If the culprit is a merge, the commits that it merged count too.
    culprit_commits = clone.text("rev-list", culprit.hash, f"^{parent}", "--").split()
    tagged_set = set(tagged_commits)
    for commit in culprit_commits:
        if commit in tagged_set:
            return commit

    # A cherry-pick has the same patch as one of those commits, or as the whole merge against its first parent.
    # `git diff-tree --stdin` reads the line "COMMIT PARENT" as a request for the diff between those two.
    culprit_patches = _commits_by_patch_id(clone, [f"{culprit.hash} {parent}", *culprit_commits])
    for patch_id, commit in _commits_by_patch_id(clone, tagged_commits).items():
        if patch_id in culprit_patches:
            return commit

    # A cherry-pick that met a conflict has another patch, but `cherry-pick -x` names its origin.
    searches = [f"--grep=cherry picked from commit {commit}" for commit in culprit_commits[:_MOST_COMMITS_SEARCHED_FOR]]
    # `-1` stops at the first match, and `-F` makes the searches plain text. No match gives empty output.
    return clone.text("rev-list", "-1", "-F", *searches, "--stdin", stdin=tags_since_parent) or None


def _commits_by_patch_id(clone: CloneHistory, commits: Sequence[str]) -> dict[str, str]:
    """Hash the change that each commit makes. Context lines are left out, since they differ on a release branch."""
    patches = clone.git("diff-tree", "--stdin", "-p", "-U0", "--full-index", stdin=_as_lines(commits))
    by_patch_id = {}
    for line in clone.text("patch-id", "--stable", stdin=patches).splitlines():
        patch_id, commit = line.split()
        by_patch_id[patch_id] = commit
    return by_patch_id


def _as_lines(items: Iterable[str]) -> bytes:
    return "".join(f"{item}\n" for item in items).encode()
