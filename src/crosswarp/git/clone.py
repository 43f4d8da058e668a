"""A scratch repository that borrows the user's objects and history, and never writes to their repository."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from crosswarp.git.calls import GitError, git, git_paths, git_text
from crosswarp.git.filters import checkout_settings, lfs_files, lfs_includes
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
        self._attributes: list[str] = []
        """The .gitattributes files of the last checkout, as `ls-tree` lists them."""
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
        self._copy_filters()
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

    def _copy_filters(self) -> None:
        """Make a checkout here hold what it would hold in the user's repository."""
        git_folder = _git_path(self.source, "config").resolve().parent
        for key, value in checkout_settings(self.source, git_folder).items():
            self.git("config", "--", key, value)
        attributes = _git_path(self.source, "info/attributes")
        if attributes.is_file():
            (self.folder / ".git/info").mkdir(exist_ok=True)
            (self.folder / ".git/info/attributes").write_bytes(attributes.read_bytes())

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
        quiet = ("-q", "--no-tags", "--no-recurse-submodules", "--no-auto-gc", "--stdin")
        stdin = "".join(f"{refspec}\n" for refspec in refspecs).encode()
        self.git(*self._credentials, "fetch", *quiet, *flags, "--", self.remotes[remote], stdin=stdin)

    @cached_property
    def _credentials(self) -> tuple[str, ...]:
        """Options for a command that may download: the user's config, with ours read last so that ours wins."""
        theirs = _git_path(self.source, "config").resolve()
        ours = (self.folder / ".git/config").resolve()
        return ("-c", f"include.path={theirs}", "-c", f"include.path={ours}", *_PATIENCE)

    def has(self, commit: str) -> bool:
        return self.git("cat-file", "--batch-check", stdin=f"{commit}\n".encode()).split()[1:2] == [b"commit"]

    def check_out(self, commit: str) -> None:
        """Check out a commit, with its submodules and LFS files. Raises GitError if one of them can't be had."""
        if commit == self._at:
            return
        listed = git_paths(self.folder, "ls-tree", "-r", "-z", commit)
        attributes = [entry for entry in listed if entry.endswith(".gitattributes")]
        if self._at is None or attributes != self._attributes:
            self._empty()  # git would leave a file alone when only its attributes change
        self._at = None
        self._attributes = attributes
        entries = (entry.split("\t", 1) for entry in listed)
        wanted = {path: about.split()[2] for about, path in entries if about.startswith(_GITLINK)}
        for path, at in list(self._submodules.items()):
            if wanted.get(path) != at:
                remove_tree(self.folder / path)
                del self._submodules[path]
        self.git(*self._credentials, "checkout", "-q", "--force", "--detach", commit)
        self._fill_lfs_files()
        self.git("clean", "-q", "-ffdx")
        for path, at in wanted.items():
            if path not in self._submodules and (source := self._submodule_source(path)):
                remove_tree(self.folder / path)
                self._submodules[path] = ""
                Clone(source, self.folder / path).obtain(at)
                self._submodules[path] = at
        self._at = commit

    def _empty(self) -> None:
        """Remove the index and every checked-out file."""
        (self.folder / ".git/index").unlink(missing_ok=True)
        self.git("clean", "-q", "-ffdx")
        self._submodules.clear()

    @cached_property
    def _users_lfs_files(self) -> tuple[set[str], set[str]]:
        if not (self.source / ".git").exists():  # a removed submodule has no working tree
            return set(), set()
        return lfs_files(self.source)

    def _fill_lfs_files(self) -> None:
        """Pull what the user has pulled, where their checkouts skip the LFS filter."""
        filled, left_out = self._users_lfs_files
        if not filled:
            return
        _, pointers = lfs_files(self.folder)
        wanted = pointers - left_out
        if not wanted:
            return
        for include in lfs_includes(sorted(wanted)):
            git(self.folder, *self._credentials, "lfs", "pull", f"--include={include}", "--exclude=")
        _, pointers = lfs_files(self.folder)
        if wanted & pointers:
            raise GitError(f"Git LFS gave no content for {min(wanted & pointers)}; try `git lfs fetch --all`")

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
