"""Checks a commit out in a scratch repository, which only reads the user's."""

import os
from pathlib import Path

from crosswarp.git import GitError, git, git_paths

_SUBMODULE = "160000"


def check_out(root: Path, commit: str, folder: Path) -> Path:
    """Returns the place of `root` in the checkout. A second call moves the same folder to another commit."""
    if not (folder / ".git").exists():
        _borrow(root, folder)
    git(folder, "-c", f"core.hooksPath={os.devnull}", "checkout", "-q", "--force", "--detach", commit, "--")
    git(folder, "clean", "-qffdx")
    top = _ask(root, "--show-toplevel")
    for entry in git_paths(folder, "ls-files", "-z", "--stage"):
        fields, _, path = entry.partition("\t")
        mode, pinned, _ = fields.split()
        # One that the user never fetched is as empty in their own builds.
        if mode == _SUBMODULE and (top / path / ".git").exists():
            try:
                check_out(top / path, pinned, folder / path)
            except GitError:
                raise GitError(f"the submodule {path} lacks commit {pinned[:12]}; run `git fetch` in it") from None
    return folder / _ask(root, "--show-prefix")


def _borrow(root: Path, folder: Path) -> None:
    """Not a clone: of a shallow repository, that would hold only what the branches reach."""
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-q", "--template=", f"--object-format={_ask(root, '--show-object-format')}")
    common = (root / _ask(root, "--git-common-dir")).resolve()
    (folder / ".git/objects/info/alternates").write_bytes(os.fsencode(common / "objects") + b"\n")
    if (common / "shallow").exists():
        (folder / ".git/shallow").write_bytes((common / "shallow").read_bytes())
    git(folder, "config", "lfs.storage", str(common / "lfs"))


def _ask(root: Path, question: str) -> Path:
    return Path(os.fsdecode(git(root, "rev-parse", question).removesuffix(b"\n")))
