"""Where a run is, as GitHub Actions' variables tell it."""

import os
import re
from contextlib import suppress
from pathlib import Path

from crosswarp.git.calls import GitError, git_text


def pull_request() -> int | None:
    match = re.fullmatch(r"refs/pull/(\d+)/\w+", os.environ.get("GITHUB_REF", ""))
    return int(match[1]) if match else None


def branch(root: Path) -> str | None:
    """None on a detached HEAD outside a workflow."""
    if name := os.environ.get("GITHUB_REF_NAME"):
        return name
    with suppress(GitError):
        return git_text(root, "symbolic-ref", "HEAD").removeprefix("refs/heads/")
    return None


def is_on(root: Path, name: str) -> bool:
    """Tell whether the branch of this name holds HEAD, here or on a remote."""
    return bool(git_text(root, "for-each-ref", "--contains=HEAD", f"refs/heads/{name}", f"refs/remotes/*/{name}"))


def run_link() -> str:
    """A sentence of Markdown; empty outside a workflow."""
    server, repository, run = (os.environ.get(f"GITHUB_{name}") for name in ("SERVER_URL", "REPOSITORY", "RUN_ID"))
    if not (server and repository and run):
        return ""
    return f"Logs and the full report are in [the run's artifacts]({server}/{repository}/actions/runs/{run})."
