"""The commit that a `bench` check compares with, where none was asked for."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from crosswarp.bench.releases import newest_release
from crosswarp.errors import UsageError
from crosswarp.git.calls import GitError, git_text, head, resolve
from crosswarp.matrix.model import Step
from crosswarp.settings import in_ci

WAY_OUT = "to go on with timings alone, give the check `baseline: none`"


class NoBaseline(Exception):
    """The message says why, and what to do."""


class NoComparisonWanted(NoBaseline):
    """The check asks for timings alone."""


def require_comparison(step: Step) -> None:
    """Raise NoComparisonWanted if the check has `baseline: none`."""
    if step.baseline == "none":
        raise NoComparisonWanted(f"`{step.name}` has `baseline: none`, so its timings were not compared")


def baseline_commit(root: Path, step: Step, release_tags: Sequence[str]) -> str:
    """Return the merge base on a branch, else the check's `baseline`, else the newest release."""
    require_comparison(step)
    if not (commit := head(root)):
        raise NoBaseline("there is no commit to compare with")
    if fork := _merge_base(root, commit):
        return fork
    if not step.baseline:
        return _release(root, step, release_tags)
    try:
        return resolve(root, step.baseline)
    except UsageError as error:
        raise NoBaseline(f"the `baseline` of `{step.name}`: {error}") from None


def _release(root: Path, step: Step, patterns: Sequence[str]) -> str:
    if git_text(root, "rev-parse", "--is-shallow-repository") == "true":
        raise NoBaseline(
            f"`{step.name}` compares with the newest release, which a shallow clone may lack; "
            "run `git fetch --unshallow --tags`, or check out with fetch-depth: 0"
        )
    release = newest_release(root, patterns, edited=_has_edits(root))
    if not release:
        raise NoBaseline(
            f"on the main branch, `{step.name}` needs a `baseline:` revision or a release to compare with, "
            f"and no earlier tag matches `release-tags` ({', '.join(patterns)}); fetch the tags or tag a release; "
            f"or, {WAY_OUT}"
        )
    return release


def _has_edits(root: Path) -> bool:
    return bool(git_text(root, "status", "--porcelain", "--untracked-files=no"))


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
            if pull_request or fork != commit:
                return fork
            # HEAD is a commit of the main branch. In CI, whatever its name, it must not pass against itself.
            if branch and (not in_ci() or _has_edits(root)):
                return fork
            return None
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
