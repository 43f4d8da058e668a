"""A scratch repository that borrows the user's objects and history, and never writes to their repository."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from crosswarp.git import GitError, git, git_paths, git_text
from crosswarp.storage import remove_tree

# Against whatever the user's global settings would otherwise do here.
_SETTINGS = f"""
[core]
hooksPath = {os.devnull}
fsmonitor = false
sparseCheckout = false
[user]
name = crosswarp
email = crosswarp@localhost
[commit]
gpgSign = false
[log]
showSignature = false
[i18n]
logOutputEncoding = UTF-8
[gc]
auto = 0
[maintenance]
auto = false
[rerere]
enabled = false
[submodule]
recurse = false
"""
_PATIENCE = ("-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=30")
_GITLINK = "160000"


def _git_path(repository: Path, name: str) -> Path:
    return repository / os.fsdecode(git(repository, "rev-parse", "--git-path", name).rstrip(b"\n"))


class Clone:
    def __init__(self, source: Path, folder: Path) -> None:
        self.source = source
        self.folder = folder
        self._at: str | None = None
        self._submodules: dict[str, str] = {}
        folder.mkdir(parents=True, exist_ok=True)
        self.git(
            "init", "-q", "--template=", f"--object-format={git_text(source, 'rev-parse', '--show-object-format')}"
        )
        own = folder / ".git"
        with (own / "config").open("a") as config:
            config.write(_SETTINGS)
        (own / "objects/info/alternates").write_bytes(os.fsencode(_git_path(source, "objects").resolve()) + b"\n")
        with suppress(FileNotFoundError):
            (own / "shallow").write_bytes(_git_path(source, "shallow").read_bytes())
        refs = ("refs/heads", "refs/remotes", "refs/tags")
        self.git(
            "update-ref",
            "--stdin",
            stdin=git(source, "for-each-ref", "--format=create %(refname) %(objectname)", *refs),
        )
        for name, url in self.remotes.items():
            self.git("config", f"remote.{name}.url", url)
            if git_text(source, "config", "--type=bool", "--default=false", f"remote.{name}.promisor") == "true":
                self.git("config", f"remote.{name}.promisor", "true")  # a partial clone fetches files as it goes

    def git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        return git(self.folder, "--literal-pathspecs", *arguments, stdin=stdin)

    def text(self, *arguments: str) -> str:
        return self.git(*arguments).decode(errors="replace").strip()

    @cached_property
    def remotes(self) -> dict[str, str]:
        """Where releases may be: `origin` and `upstream`, or else every remote."""
        names = git_text(self.source, "remote").split()
        chosen = [name for name in names if name in ("origin", "upstream")] or names
        urls = {name: git_text(self.source, "remote", "get-url", "--", name) for name in chosen}
        return {name: url if ":" in url else str(self.source / url) for name, url in urls.items()}

    def remote_tags(self, remote: str) -> dict[str, str]:
        listed = git_text(self.source, *_PATIENCE, "ls-remote", "--tags", "--refs", "--", remote)
        return {name.removeprefix("refs/tags/"): at for at, name in map(str.split, listed.splitlines())}

    def fetch(self, remote: str, *refspecs: str, flags: tuple[str, ...] = ()) -> None:
        settings = ("-c", f"include.path={_git_path(self.source, 'config').resolve()}")  # it may hold the credentials
        safety = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.bare=false", *_PATIENCE)
        quiet = ("-q", "--no-tags", "--no-recurse-submodules", "--no-auto-gc", "--stdin")
        stdin = "".join(f"{refspec}\n" for refspec in refspecs).encode()
        self.git(*settings, *safety, "fetch", *quiet, *flags, "--", self.remotes[remote], stdin=stdin)

    def has(self, commit: str) -> bool:
        return self.git("cat-file", "--batch-check", stdin=f"{commit}\n".encode()).split()[1:2] == [b"commit"]

    def check_out(self, commit: str) -> None:
        """With its submodules. Raises GitError if one of them can't be had."""
        if commit == self._at:
            return
        self._at = None
        entries = (entry.split("\t", 1) for entry in git_paths(self.folder, "ls-tree", "-r", "-z", commit))
        wanted = {path: about.split()[2] for about, path in entries if about.startswith(_GITLINK)}
        for path, at in list(self._submodules.items()):
            if wanted.get(path) != at:
                remove_tree(self.folder / path)
                del self._submodules[path]
        self.git("checkout", "-q", "--force", "--detach", commit)
        self.git("clean", "-q", "-ffdx")
        for path, at in wanted.items():
            if path not in self._submodules and (source := self._submodule_source(path)):
                remove_tree(self.folder / path)
                self._submodules[path] = ""
                Clone(source, self.folder / path).obtain(at)
                self._submodules[path] = at
        self._at = commit

    def obtain(self, commit: str) -> None:
        for remote in self.remotes:
            if not self.has(commit):
                with suppress(GitError):
                    self.fetch(remote, commit)
        if not self.has(commit):
            raise GitError(f"the submodule {self.source.name} has no commit {commit}; fetch it there")
        self.check_out(commit)

    def forget_checkout(self) -> None:
        """Call it after changing the files by other means."""
        self._at = None

    def _submodule_source(self, path: str) -> Path | None:
        """None for one that the user never checked out: their own builds go without it too."""
        if (self.source / path / ".git").exists():
            return self.source / path
        with suppress(GitError):  # since removed or moved, but git keeps its repository
            for entry in git_paths(self.folder, "config", "-z", "-f", ".gitmodules", "--get-regexp", r"\.path$"):
                key, _, value = entry.partition("\n")
                name = key.removeprefix("submodule.").removesuffix(".path")
                kept = _git_path(self.source, f"modules/{name}")
                if value == path and ".." not in Path(name).parts and (kept / "HEAD").is_file():
                    return kept
        return None
