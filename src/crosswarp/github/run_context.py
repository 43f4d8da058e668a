"""Finds out which pull request or branch a run is for, mostly from the variables that GitHub Actions sets."""

import os
import re
from pathlib import Path

from crosswarp.git.calls import GitError, git_text

# Matches `refs/pull/7/merge`, and captures the 7.
_PULL_REQUEST_REF = re.compile(r"refs/pull/(\d+)/\w+")


def pull_request_number() -> int | None:
    """Give the number of the pull request that this run is for, if it is for one."""
    match = _PULL_REQUEST_REF.fullmatch(os.environ.get("GITHUB_REF", ""))
    if not match:
        return None
    return int(match[1])


def current_branch(root: Path) -> str | None:
    """Name the workflow's branch, or else the one that is checked out. None on a detached HEAD."""
    name = os.environ.get("GITHUB_REF_NAME")
    if name:
        return name
    try:
        return git_text(root, "symbolic-ref", "HEAD").removeprefix("refs/heads/")
    except GitError:
        return None


def branch_holds_head(root: Path, name: str) -> bool:
    """Tell whether the local or remote-tracking branch of this name contains HEAD."""
    matching_refs = git_text(root, "for-each-ref", "--contains=HEAD", f"refs/heads/{name}", f"refs/remotes/*/{name}")
    return bool(matching_refs)


def run_link() -> str:
    """Write a sentence of Markdown that links to this run. It is empty outside a workflow."""
    server = os.environ.get("GITHUB_SERVER_URL")
    repository = os.environ.get("GITHUB_REPOSITORY")
    run_id = os.environ.get("GITHUB_RUN_ID")
    if not (server and repository and run_id):
        return ""
    return f"Logs and the full report are in [the run's artifacts]({server}/{repository}/actions/runs/{run_id})."
