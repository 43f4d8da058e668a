"""A scratch repository in which any commit can be checked out, without writing to the user's repository.

It is not made by `git clone`. It starts empty, borrows the user's objects through git's `alternates` file, and copies
their refs, their remotes, and the settings that affect checked-out files. So it takes little time or space.
"""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from crosswarp.git.calls import GitError, git, git_paths, git_text, internal_path, is_switched_on
from crosswarp.git.filters import LfsFiles, checkout_settings, lfs_files, lfs_includes
from crosswarp.git.trees import TreeEntry, tree_entries
from crosswarp.storage import remove_tree

# These override the user's global settings, which might run hooks, sign commits, or change git's output.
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
# Give up on a download that has stalled for 30 seconds.
_STALL_LIMIT = ("-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=30")
_CHECKOUT_UNFINISHED = "unfinished"
"""Stands in for a submodule's commit until its checkout succeeds, so that a partial checkout is removed next time."""


class Clone:
    """A scratch repository in `folder`, with the history of the user's repository in `source`."""

    def __init__(self, source: Path, folder: Path) -> None:
        self.source = source
        self.folder = folder
        self._checked_out: str | None = None
        """The commit that the files are known to match."""
        self._attribute_files: list[TreeEntry] = []
        """The .gitattributes files of the last checkout."""
        self._submodules: dict[str, str] = {}
        """For each submodule's path, the commit that is checked out there, or `_CHECKOUT_UNFINISHED`."""

        self._create()
        self._copy_checkout_settings()
        self._copy_refs()
        self._copy_remotes()

    def git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        """Run git in the clone. Paths among the arguments are literal, not glob patterns."""
        return git(self.folder, "--literal-pathspecs", *arguments, stdin=stdin)

    def text(self, *arguments: str, stdin: bytes = b"") -> str:
        """Run git in the clone, and return its output as text without surrounding whitespace."""
        return self.git(*arguments, stdin=stdin).decode(errors="replace").strip()

    def has(self, commit: str) -> bool:
        """Tell whether the clone holds this commit."""
        # The answer is "HASH TYPE SIZE", or "NAME missing".
        answer = self.text("cat-file", "--batch-check", stdin=f"{commit}\n".encode())
        return answer.split()[1:2] == ["commit"]

    # Setting up

    def _create(self) -> None:
        """Make an empty repository that reads the user's objects."""
        self.folder.mkdir(parents=True, exist_ok=True)
        object_format = git_text(self.source, "rev-parse", "--show-object-format")
        # An empty `--template=` keeps the user's template folder, with its hooks, out of the clone.
        self.git("init", "-q", "--template=", f"--object-format={object_format}")

        git_folder = self.folder / ".git"
        with (git_folder / "config").open("a") as config:
            config.write(_SETTINGS)
        users_objects = internal_path(self.source, "objects").resolve()
        (git_folder / "objects/info/alternates").write_bytes(os.fsencode(users_objects) + b"\n")
        with suppress(FileNotFoundError):  # only a shallow clone has this file, which lists its oldest commits
            (git_folder / "shallow").write_bytes(internal_path(self.source, "shallow").read_bytes())

    def _copy_checkout_settings(self) -> None:
        """Copy the user's filters and attributes, so that a checkout here gives the same bytes as the user's."""
        users_git_folder = internal_path(self.source, "config").resolve().parent
        for key, value in checkout_settings(self.source, users_git_folder).items():
            self.git("config", "--", key, value)
        attributes = internal_path(self.source, "info/attributes")
        if attributes.is_file():
            (self.folder / ".git/info").mkdir(exist_ok=True)
            (self.folder / ".git/info/attributes").write_bytes(attributes.read_bytes())

    def _copy_refs(self) -> None:
        update_ref_format = "--format=create %(refname) %(objectname)"
        commands = git(self.source, "for-each-ref", update_ref_format, "refs/heads", "refs/remotes", "refs/tags")
        self.git("update-ref", "--stdin", stdin=commands)

    def _copy_remotes(self) -> None:
        for name, url in self.remotes.items():
            self.git("config", f"remote.{name}.url", url)
            # A partial clone fetches files from its "promisor" remote as it needs them.
            if is_switched_on(self.source, f"remote.{name}.promisor"):
                self.git("config", f"remote.{name}.promisor", "true")

    # Remotes

    @cached_property
    def remotes(self) -> dict[str, str]:
        """Map the name of each remote to fetch from to its URL: `origin` and `upstream`, or all if neither exists."""
        all_names = git_text(self.source, "remote").split()
        usual_names = [name for name in all_names if name in ("origin", "upstream")]
        urls = {}
        for name in usual_names or all_names:
            url = git_text(self.source, "remote", "get-url", "--", name)
            if ":" not in url:  # a local path, which may be relative to the user's repository
                url = str(self.source / url)
            urls[name] = url
        return urls

    def remote_tags(self, remote: str) -> dict[str, str]:
        """Ask a remote for its tags, and give the hash of each by name."""
        listing = git_text(self.source, *_STALL_LIMIT, "ls-remote", "--tags", "--refs", "--", remote)
        tags = {}
        for line in listing.splitlines():
            object_hash, ref = line.split()
            tags[ref.removeprefix("refs/tags/")] = object_hash
        return tags

    def fetch(self, remote: str, *refspecs: str, flags: tuple[str, ...] = ()) -> None:
        """Fetch these refs or commits, and nothing else, into the clone."""
        options = ("-q", "--no-tags", "--no-recurse-submodules", "--no-auto-gc", "--stdin", *flags)
        stdin = "".join(f"{refspec}\n" for refspec in refspecs).encode()
        self.git(*self._download_options, "fetch", *options, "--", self.remotes[remote], stdin=stdin)

    @cached_property
    def _download_options(self) -> tuple[str, ...]:
        """Give git's options for a command that may download, and so needs the user's credentials and proxies."""
        users_config = internal_path(self.source, "config").resolve()
        own_config = (self.folder / ".git/config").resolve()
        # The clone's config is included last, so that its settings override the user's.
        return ("-c", f"include.path={users_config}", "-c", f"include.path={own_config}", *_STALL_LIMIT)

    # Checking out

    def check_out(self, commit: str) -> None:
        """Check out a commit, with its submodules and LFS files. Raise GitError if any of them is unavailable."""
        if commit == self._checked_out:
            return
        entries = tree_entries(self.folder, commit)
        attribute_files = [entry for entry in entries if entry.path.endswith(".gitattributes")]
        submodules = {entry.path: entry.hash for entry in entries if entry.kind == "commit"}

        # Git doesn't rewrite a file when only .gitattributes changed (line endings, filters), so start from an empty
        # folder. Do the same if the folder's state is unknown.
        if self._checked_out is None or attribute_files != self._attribute_files:
            self._remove_all_files()
        self._checked_out = None  # until every part below has succeeded
        self._attribute_files = attribute_files

        self._remove_outdated_submodules(submodules)
        self.git(*self._download_options, "checkout", "-q", "--force", "--detach", commit)
        self._pull_lfs_files()
        self.git("clean", "-q", "-ffdx")
        for path, submodule_commit in submodules.items():
            if path not in self._submodules:
                self._check_out_submodule(path, submodule_commit)
        self._checked_out = commit

    def forget_checkout(self) -> None:
        """Record that the caller will change the files, so that the next checkout starts from an empty folder."""
        self._checked_out = None

    def _remove_all_files(self) -> None:
        # With no index, every file is untracked, and `git clean` removes it.
        (self.folder / ".git/index").unlink(missing_ok=True)
        self.git("clean", "-q", "-ffdx")
        self._submodules.clear()

    @cached_property
    def _users_lfs_files(self) -> LfsFiles:
        if not (self.source / ".git").exists():  # a removed submodule has no working tree
            return LfsFiles(with_content=set(), pointers=set())
        return lfs_files(self.source)

    def _pull_lfs_files(self) -> None:
        """Download the content of LFS files, except for the files that the user left as pointers.

        A checkout normally does this itself, but not if the user's settings skip LFS's smudge filter.
        """
        users_files = self._users_lfs_files
        if not users_files.with_content:  # the user pulled nothing, and may not have Git LFS at all
            return
        paths_to_pull = lfs_files(self.folder).pointers - users_files.pointers
        if not paths_to_pull:
            return
        for include in lfs_includes(sorted(paths_to_pull)):
            # An empty `--exclude=` overrides the user's lfs.fetchexclude. `self.git` is not used, because its
            # `--literal-pathspecs` would also apply to the git commands that LFS runs.
            git(self.folder, *self._download_options, "lfs", "pull", f"--include={include}", "--exclude=")
        still_missing = paths_to_pull & lfs_files(self.folder).pointers
        if still_missing:
            raise GitError(f"Git LFS gave no content for {min(still_missing)}; try `git lfs fetch --all`")

    # Submodules. Each is a scratch clone of its own, inside this one.

    def _remove_outdated_submodules(self, commit_by_path: dict[str, str]) -> None:
        for path, commit in list(self._submodules.items()):
            if commit_by_path.get(path) != commit:
                remove_tree(self.folder / path)
                del self._submodules[path]

    def _check_out_submodule(self, path: str, commit: str) -> None:
        source = self._submodule_source(path)
        if not source:  # the user never checked it out, so their own builds go without it too
            return
        remove_tree(self.folder / path)
        self._submodules[path] = _CHECKOUT_UNFINISHED
        submodule = Clone(source, self.folder / path)
        for remote in submodule.remotes:
            if not submodule.has(commit):
                with suppress(GitError):
                    submodule.fetch(remote, commit)
        if not submodule.has(commit):
            raise GitError(f"the submodule {source.name} has no commit {commit}; fetch it there")
        submodule.check_out(commit)
        self._submodules[path] = commit

    def _submodule_source(self, path: str) -> Path | None:
        """Find the user's repository of the submodule at `path`."""
        if (self.source / path / ".git").exists():
            return self.source / path

        # The submodule was removed or moved in a later commit. Git still keeps its repository, in .git/modules/NAME.
        with suppress(GitError):
            for entry in git_paths(self.folder, "config", "-z", "-f", ".gitmodules", "--get-regexp", r"\.path$"):
                # Each entry is "submodule.NAME.path\nPATH".
                key, _, listed_path = entry.partition("\n")
                name = key.removeprefix("submodule.").removesuffix(".path")
                # A NAME with ".." could point outside .git/modules.
                if listed_path != path or ".." in Path(name).parts:
                    continue
                repository = internal_path(self.source, f"modules/{name}")
                if (repository / "HEAD").is_file():
                    return repository
        return None
