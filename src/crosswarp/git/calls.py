"""Thin calls to git."""

import os
import subprocess
from pathlib import Path

from crosswarp.errors import UnavailableError, UsageError

# A hook sets these, and they would turn a command meant for a scratch copy on the user's repository.
_REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX")


class GitError(UnavailableError):
    pass


def git(cwd: Path, *args: str, stdin: bytes = b"", index: Path | None = None) -> bytes:
    env = {name: value for name, value in os.environ.items() if name not in _REDIRECTS}
    env |= {"GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
    if index:
        env["GIT_INDEX_FILE"] = str(index)
    try:
        done = subprocess.run(["git", *args], cwd=cwd, env=env, input=stdin, capture_output=True, check=False)
    except FileNotFoundError as error:
        raise GitError(f"can't run git in {cwd}: {error}") from None
    if done.returncode:
        raise GitError(f"git {' '.join(args)}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def git_text(cwd: Path, *args: str) -> str:
    return git(cwd, *args).decode(errors="replace").strip()


def git_paths(cwd: Path, *args: str, index: Path | None = None) -> list[str]:
    """The output of a command that was given -z."""
    return [os.fsdecode(path) for path in git(cwd, *args, index=index).split(b"\0") if path]


def head(cwd: Path) -> str | None:
    """The commit that is checked out, if there is one."""
    try:
        return git_text(cwd, "rev-parse", "--verify", "HEAD")
    except GitError:
        return None


def resolve(cwd: Path, revision: str) -> str:
    try:
        return git_text(cwd, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    except GitError:
        raise UsageError(f"{revision!r} is not a commit of this repository; in a shallow clone, fetch it") from None
