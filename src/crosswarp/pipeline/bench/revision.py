"""The commit that a `bench` check compares with, where none was asked for."""

import os
from contextlib import suppress
from pathlib import Path

from crosswarp.errors import UsageError
from crosswarp.git import GitError, git_text, head, resolve
from crosswarp.matrix.model import Step


class NoBaseline(Exception):
    """The message says why, and what to do."""


def baseline_commit(root: Path, step: Step) -> str:
    """The merge base on a branch, else the check's `baseline`."""
    if not (commit := head(root)):
        raise NoBaseline("there is no commit to compare with")
    if fork := _merge_base(root, commit):
        return fork
    if not step.baseline:
        raise NoBaseline(f"on the main branch, `{step.name}` needs a `baseline:` revision, such as the last release")
    try:
        return resolve(root, step.baseline)
    except UsageError as error:
        raise NoBaseline(f"the `baseline` of `{step.name}`: {error}") from None


def _merge_base(root: Path, commit: str) -> str | None:
    """None on the main branch, or where there is none."""
    pull_request = os.environ.get("GITHUB_BASE_REF")
    branch = git_text(root, "branch", "--show-current")
    for name in [pull_request] if pull_request else _main_names(root):
        if name == branch and not pull_request:
            return None
        if tips := _tips(root, name):
            try:
                # With several tips, this is the newest commit that any of them shares with ours.
                fork = git_text(root, "merge-base", commit, *tips)
            except GitError:
                raise NoBaseline(f"HEAD shares no history with {name}; in a shallow clone, fetch it all") from None
            return fork if branch or pull_request or fork != commit else None
    if pull_request:
        raise NoBaseline(f"the target branch {pull_request} is not in this clone; check out with fetch-depth: 0")
    return None


def _main_names(root: Path) -> list[str]:
    with suppress(GitError):
        return [git_text(root, "symbolic-ref", "refs/remotes/origin/HEAD").removeprefix("refs/remotes/origin/")]
    return ["main", "master"]


def _tips(root: Path, name: str) -> list[str]:
    tips = []
    for place in ("remotes/upstream", "remotes/origin", "heads"):
        with suppress(UsageError):
            tips.append(resolve(root, f"refs/{place}/{name}"))
    return tips
