"""Runs git commands, and returns their output."""

import os
import shlex
import subprocess
from pathlib import Path

from crosswarp import verbose
from crosswarp.errors import UnavailableError, UsageError

SUBMODULE_MODE = "160000"
"""The file mode that git lists for a submodule."""

# Git sets these for a hook. If we passed them on, a command meant for a scratch clone would act on the user's
# repository.
_REDIRECTING_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
)


class GitError(UnavailableError):
    """A git command failed, or git could not be started."""


def git(cwd: Path, *args: str, stdin: bytes = b"", index: Path | None = None) -> bytes:
    """Run git in `cwd`, and return its output. `index` is an index file to use in place of the repository's own."""
    env = {name: value for name, value in os.environ.items() if name not in _REDIRECTING_VARIABLES}
    env["GIT_OPTIONAL_LOCKS"] = "0"  # otherwise even a read-only command may rewrite the user's index
    env["LC_ALL"] = "C"  # keep git's messages in English
    if index:
        env["GIT_INDEX_FILE"] = str(index)

    command = ["git", *args]
    verbose.say(f"{shlex.join(command)}  (in {cwd})")
    try:
        process = subprocess.run(command, cwd=cwd, env=env, input=stdin, capture_output=True, check=False)
    except FileNotFoundError as error:
        raise GitError(f"can't run git in {cwd}: {error}") from None
    if process.returncode:
        stderr = process.stderr.decode(errors="replace").strip()
        raise GitError(f"{' '.join(command)}: {stderr}")
    return process.stdout


def git_text(cwd: Path, *args: str) -> str:
    """Run git, and return its output as text without surrounding whitespace."""
    return git(cwd, *args).decode(errors="replace").strip()


def git_paths(cwd: Path, *args: str, index: Path | None = None) -> list[str]:
    """Run a git command that was given `-z`, and split its output at the NUL bytes."""
    entries = git(cwd, *args, index=index).split(b"\0")
    return [os.fsdecode(entry) for entry in entries if entry]


def rev_parse(cwd: Path, *options: str) -> bytes:
    """Ask `git rev-parse` for one value. It comes as bytes, since a path or a branch's name may not be UTF-8."""
    return git(cwd, "rev-parse", *options).removesuffix(b"\n")


def top_folder(cwd: Path) -> Path:
    """Find the top of the working tree that holds `cwd`."""
    return Path(os.fsdecode(rev_parse(cwd, "--show-toplevel"))).resolve()


def internal_path(cwd: Path, name: str) -> Path:
    """Locate a path in git's own folder, such as `objects`. In a worktree or submodule, that folder isn't `.git/`."""
    return cwd / os.fsdecode(rev_parse(cwd, "--git-path", name))


def is_switched_on(cwd: Path, setting: str) -> bool:
    """Read a boolean setting of git that is off by default."""
    return git_text(cwd, "config", "--type=bool", "--default=false", setting) == "true"


def head(cwd: Path) -> str | None:
    """Return the hash of the commit that is checked out, or None if there is none."""
    try:
        return git_text(cwd, "rev-parse", "--verify", "HEAD")
    except GitError:
        return None


def resolve(cwd: Path, revision: str) -> str:
    """Turn a revision that the user gave, such as `v1.2` or `HEAD~3`, into a commit's hash."""
    try:
        # `^{commit}` resolves an annotated tag to its commit.
        return git_text(cwd, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    except GitError:
        raise UsageError(f"{revision!r} is not a commit of this repository; in a shallow clone, fetch it") from None
