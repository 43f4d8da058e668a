"""Answers questions about the commits of a scratch clone."""

from contextlib import suppress

import msgspec

from crosswarp.git.calls import GitError, git_paths
from crosswarp.git.clone import Clone


class Commit(msgspec.Struct, frozen=True, kw_only=True):
    """What a report shows of a commit."""

    hash: str
    subject: str
    author: str
    """The author's name, without their address."""
    parents: tuple[str, ...] = ()


class CloneHistory(Clone):
    """A scratch clone that can also read any commit without checking it out. Paths start at the repository's top."""

    @property
    def is_shallow(self) -> bool:
        return self.text("rev-parse", "--is-shallow-repository") == "true"

    def deepen(self) -> None:
        """Fetch the history that a shallow clone lacks, if a remote has it."""
        for remote in self.remotes:
            if not self.is_shallow:
                return
            with suppress(GitError):  # whatever needs the history will say that it is missing
                self.fetch(remote, f"+refs/heads/*:refs/remotes/{remote}/*", flags=("--unshallow",))

    def is_ancestor(self, older: str, newer: str) -> bool:
        """Tell whether `older` is in the history of `newer`, or is the same commit."""
        if not self.has(older):
            return False
        # `^COMMIT` excludes that commit and its ancestors.
        only_in_older = self.git("rev-list", "-1", older, f"^{newer}", "--")
        return not only_in_older

    def mainline(self, head: str) -> list[str]:
        """List the first-parent history of `head`, oldest first. A merge is in it, and the merged branch is not."""
        return self.text("rev-list", "--first-parent", "--reverse", head, "--").split()

    def describe(self, *hashes: str) -> tuple[Commit, ...]:
        """Look up the details of these commits, in the order given."""
        if not hashes:
            return ()
        # The format is four lines: the hash, the parents' hashes, the author's name and the subject.
        arguments = ("log", "--no-walk=unsorted", "--stdin", "-z", "--format=%H%n%P%n%an%n%s")
        output = self.git(*arguments, stdin="\n".join(hashes).encode()).decode(errors="replace")
        commits = []
        for record in output.split("\0"):
            if not record:
                continue
            commit_hash, parents, author, subject = record.split("\n", 3)
            commits.append(Commit(hash=commit_hash, parents=tuple(parents.split()), author=author, subject=subject))
        return tuple(commits)

    def read(self, commit: str, path: str) -> bytes | None:
        """Return a file's content at a commit, or None if the commit has no such file."""
        try:
            return self.git("cat-file", "blob", f"{commit}:{path}")
        except GitError:
            return None

    def files(self, commit: str) -> list[str]:
        """List the paths of a commit's files."""
        return git_paths(self.folder, "ls-tree", "-r", "-z", "--name-only", commit)

    def changed_files(self, old: str, new: str) -> list[str]:
        """List the paths that differ between two commits."""
        return git_paths(self.folder, "diff-tree", "-r", "-z", "--name-only", old, new, "--")

    def edited_lines(self, old: str, new: str) -> list[bytes]:
        """List the lines that were added or removed between two commits, each with its `+` or `-` in front."""
        edited = []
        for line in self.git("diff-tree", "-p", "-U0", old, new, "--").splitlines():
            is_file_heading = line.startswith((b"+++ ", b"--- "))
            if line.startswith((b"+", b"-")) and not is_file_heading:
                edited.append(line)
        return edited
