"""Chooses the commit that a `bench` check compares with, where the user named none."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from crosswarp.bench.releases import newest_release
from crosswarp.errors import UsageError
from crosswarp.git.calls import GitError, git_text, head, resolve
from crosswarp.matrix.model import Step
from crosswarp.settings import in_ci

NO_BASELINE_ADVICE = "to go on with timings alone, give the check `baseline: none`"


class NoBaseline(Exception):
    """There is nothing to compare with. The message says why, and what to do."""


class NoComparisonWanted(NoBaseline):
    """The check asks for timings alone."""


def require_comparison(step: Step) -> None:
    """Raise NoComparisonWanted if the check has `baseline: none`."""
    if step.baseline == "none":
        raise NoComparisonWanted(f"`{step.name}` has `baseline: none`, so its timings were not compared")


def baseline_commit(root: Path, step: Step, release_tags: Sequence[str]) -> str:
    """Return the merge base on a branch, else the check's `baseline`, else the newest release."""
    require_comparison(step)
    head_commit = head(root)
    if not head_commit:
        raise NoBaseline("there is no commit to compare with")
    fork_commit = _fork_point(root, head_commit)
    if fork_commit:
        return fork_commit
    if step.baseline:
        return _named_baseline(root, step, head_commit)
    return _release(root, step, release_tags)


def _fork_point(root: Path, head_commit: str) -> str | None:
    """Find where HEAD left the branch that it will be merged into. None if HEAD is on that branch."""
    target_branch = os.environ.get("GITHUB_BASE_REF")  # set by GitHub Actions in a pull request
    if target_branch:
        fork_commit = _merge_base(root, head_commit, target_branch)
        if not fork_commit:
            raise NoBaseline(f"the target branch {target_branch} is not in this clone; check out with fetch-depth: 0")
        # A `pull_request_target` workflow checks out the target branch, which would always pass against itself.
        if fork_commit == head_commit:
            return None
        return fork_commit

    branch = git_text(root, "branch", "--show-current")
    for main_branch in _main_names(root):
        if main_branch == branch:
            return None
        fork_commit = _merge_base(root, head_commit, main_branch)
        if not fork_commit:
            continue
        # On a new branch with no commit yet, a developer compares their edits with HEAD. CI has no such edits.
        is_new_local_branch = bool(branch) and not in_ci()
        if fork_commit == head_commit and not is_new_local_branch:
            return None
        return fork_commit
    return None


def _merge_base(root: Path, head_commit: str, branch: str) -> str | None:
    """Find the newest commit that HEAD shares with a local or remote branch. None if there is no such branch."""
    tips = []
    for place in ("remotes/upstream", "remotes/origin", "heads"):
        with suppress(UsageError):
            tips.append(resolve(root, f"refs/{place}/{branch}"))
    if not tips:
        return None
    try:
        return git_text(root, "merge-base", head_commit, *tips)
    except GitError:
        raise NoBaseline(f"HEAD shares no history with {branch}; in a shallow clone, fetch it all") from None


def _main_names(root: Path) -> list[str]:
    """List the names that the main branch may have, the likeliest first."""
    try:
        default = git_text(root, "symbolic-ref", "refs/remotes/origin/HEAD")
    except GitError:
        return ["main", "master"]
    return [default.removeprefix("refs/remotes/origin/")]


def _named_baseline(root: Path, step: Step, head_commit: str) -> str:
    assert step.baseline
    try:
        baseline = resolve(root, step.baseline)
    except UsageError as error:
        raise NoBaseline(f"the `baseline` of `{step.name}`: {error}") from None
    if baseline == head_commit and in_ci() and _moves_with_head(root, step.baseline):
        raise NoBaseline(
            f"the `baseline` of `{step.name}` is {step.baseline}, which is always the commit under test here; "
            "name a tag or a commit, or remove it to compare with the newest release"
        )
    return baseline


def _moves_with_head(root: Path, revision: str) -> bool:
    """Tell whether a revision is a branch or HEAD, rather than a tag or a commit."""
    ref = git_text(root, "rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", revision)
    return ref == "HEAD" or ref.startswith(("refs/heads/", "refs/remotes/"))


def _release(root: Path, step: Step, patterns: Sequence[str]) -> str:
    if git_text(root, "rev-parse", "--is-shallow-repository") == "true":
        raise NoBaseline(
            f"`{step.name}` compares with the newest release, which a shallow clone may lack; "
            "run `git fetch --unshallow --tags`, or check out with fetch-depth: 0"
        )
    # What CI writes into its checkout, such as a version stamp, is no new work on top of a release.
    edited = not in_ci() and bool(git_text(root, "status", "--porcelain", "--untracked-files=no"))
    release = newest_release(root, patterns, edited=edited)
    if not release:
        raise NoBaseline(
            f"on the main branch, `{step.name}` needs a `baseline:` revision or a release to compare with, "
            f"and no earlier tag matches `release-tags` ({', '.join(patterns)}); fetch the tags or tag a release; "
            f"or, {NO_BASELINE_ADVICE}"
        )
    return release
