"""What a step with `git: true` gets: a repository made afresh, with enough in it to take a version from.

It holds HEAD's ancestry, the tags on that, and the step's own files. The user's settings, remotes, hooks, other
branches and old file contents never enter it.
"""

import os
from collections.abc import Collection
from pathlib import Path

import msgspec

from crosswarp.git.calls import git, git_paths, git_text

_CONFIG = f"""\
[core]
repositoryFormatVersion = 1
hooksPath = {os.devnull}
fsmonitor = false
splitIndex = false
sparseCheckout = false
"""

START = "start"
"""If a job has this file, it names the folder below `src` where the command starts."""


class StepHistory(msgspec.Struct, frozen=True):
    """With the step's inputs, this is all that its repository depends on."""

    commit: str
    branch: bytes
    """A full ref, or `HEAD`."""
    tags: bytes
    """As in packed-refs."""
    shallow: bytes
    prefix: bytes
    """The project's folder in the repository."""

    @classmethod
    def read(cls, root: Path, commit: str) -> "StepHistory":
        shallow = root / os.fsdecode(_ask(root, "--git-path", "shallow"))
        return cls(
            commit,
            _ask(root, "--symbolic-full-name", "HEAD"),
            git(root, "for-each-ref", "--merged", commit, "--format=%(objectname) %(refname)", "refs/tags"),
            shallow.read_bytes() if shallow.exists() else b"",
            _ask(root, "--show-prefix"),
        )


def _ask(root: Path, *question: str) -> bytes:
    return git(root, "rev-parse", *question).removesuffix(b"\n")


def write_repository(
    root: Path, history: StepHistory, inputs: Collection[str], edited: Collection[str], top: Path
) -> None:
    """Makes `top`/.git. Only the `edited` files count as changes, so what the step can't see is not "deleted"."""
    own, commit = top / ".git", history.commit
    detached = history.branch == b"HEAD"
    files = {
        "HEAD": commit.encode() if detached else b"ref: " + history.branch,
        "packed-refs": history.tags + (b"" if detached else b"%s %s\n" % (commit.encode(), history.branch)),
        "config": (_CONFIG + "[extensions]\nobjectFormat = sha256\n" * (len(commit) == 64)).encode(),
        "refs/.keep": b"",  # git needs the folder, and a job takes only files
        **({"shallow": history.shallow} if history.shallow else {}),
    }
    for folder in ("refs", "objects/pack"):
        (own / folder).mkdir(parents=True)
    for name, content in files.items():
        (own / name).write_bytes(content)

    tips = b"\n".join([commit.encode(), *(line.split()[0] for line in history.tags.splitlines()), b""])
    objects = git(root, "rev-list", "--objects", "--no-object-names", "--filter=tree:0", "--stdin", stdin=tips).split()
    objects.append(git_text(root, "rev-parse", f"{commit}^{{tree}}").encode())
    prefix = os.fsdecode(history.prefix)
    seen, changed = ({prefix + name for name in names} for names in (inputs, edited))
    unchanged, modules = [], None
    for entry in git_paths(root, "ls-tree", "-rtz", "--full-tree", commit):
        fields, _, path = entry.partition("\t")
        _, kind, name = fields.split()
        if kind == "tree" or (kind == "blob" and (path in seen or path in changed)):
            objects.append(name.encode())
        if kind != "tree" and path not in changed:
            unchanged.append(os.fsencode(path) + b"\0")
        modules = name if path == ".gitmodules" else modules
    pack = git(root, "pack-objects", "-q", "--window=0", "--stdout", stdin=b"\n".join([*objects, b""]))
    git(top, "index-pack", "--stdin", stdin=pack)
    git(top, "read-tree", commit)
    git(top, "update-index", "--skip-worktree", "-z", "--stdin", stdin=b"".join(unchanged))
    # Submodules arrive as plain files, so a build's own `git submodule update` has nothing to fetch.
    for key in git_paths(root, "config", "--blob", modules, "--list", "--name-only", "-z") if modules else ():
        if key.endswith(".path"):
            git(top, "config", f"{key.removesuffix('.path')}.update", "none")
