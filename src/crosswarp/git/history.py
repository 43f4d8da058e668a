"""Questions about the commits of a scratch clone."""

from contextlib import suppress

import msgspec

from crosswarp.git.calls import GitError, git_paths
from crosswarp.git.clone import Clone


class Commit(msgspec.Struct, frozen=True, kw_only=True):
    hash: str
    subject: str
    author: str
    """The name alone."""
    parents: tuple[str, ...] = ()


class CloneHistory(Clone):
    @property
    def is_shallow(self) -> bool:
        return self.text("rev-parse", "--is-shallow-repository") == "true"

    def deepen(self) -> None:
        for remote in self.remotes:
            if self.is_shallow:
                with suppress(GitError):  # whatever needs the history says that it is missing
                    self.fetch(remote, f"+refs/heads/*:refs/remotes/{remote}/*", flags=("--unshallow",))

    def is_ancestor(self, older: str, newer: str) -> bool:
        return self.has(older) and not self.git("rev-list", "-1", older, f"^{newer}", "--")

    def line(self, head: str) -> list[str]:
        """First parents only, oldest first."""
        return self.text("rev-list", "--first-parent", "--reverse", head, "--").split()

    def describe(self, *commits: str) -> tuple[Commit, ...]:
        if not commits:
            return ()
        arguments = ("log", "--no-walk=unsorted", "--stdin", "-z", "--format=%H%n%P%n%an%n%s")
        records = self.git(*arguments, stdin="\n".join(commits).encode()).decode(errors="replace").split("\0")
        rows = (record.split("\n", 3) for record in records if record)
        return tuple(Commit(hash=at, parents=tuple(up.split()), author=by, subject=what) for at, up, by, what in rows)

    def read(self, commit: str, path: str) -> bytes | None:
        try:
            return self.git("cat-file", "blob", f"{commit}:{path}")
        except GitError:
            return None

    def files(self, commit: str) -> list[str]:
        return git_paths(self.folder, "ls-tree", "-r", "-z", "--name-only", commit)

    def changed(self, old: str, new: str) -> list[str]:
        return git_paths(self.folder, "diff-tree", "-r", "-z", "--name-only", old, new, "--")

    def edited_lines(self, old: str, new: str, *paths: str) -> list[bytes]:
        """Each with its + or - in front."""
        lines = self.git("diff-tree", "-p", "-U0", old, new, "--", *paths).splitlines()
        return [line for line in lines if line.startswith((b"+", b"-")) and not line.startswith((b"+++ ", b"--- "))]
