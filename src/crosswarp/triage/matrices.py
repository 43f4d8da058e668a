"""Tells which matrix.yaml each commit of the scratch clone is built by.

A commit is built with its own matrix.yaml. If that can't be read or lacks the step, HEAD's is used. The last fallback
is the user's working copy, because the file may never have been committed.
"""

from msgspec.structs import replace

from crosswarp.errors import UsageError
from crosswarp.git.history import CloneHistory
from crosswarp.matrix.load import load_matrix
from crosswarp.matrix.model import AUDIT, BUILD, Matrix, Step, Variant
from crosswarp.matrix.pairs import find_pair_variant


class MatrixHistory:
    """The project's matrix at every commit. Every Matrix that it returns has its `root` in the scratch clone."""

    def __init__(self, users_matrix: Matrix, clone: CloneHistory, head: str) -> None:
        assert users_matrix.path
        self._clone = clone
        self._head = head
        self._folder = users_matrix.root.relative_to(clone.source)
        """The project's folder within the repository."""
        self.root = clone.folder / self._folder
        self.file_name = users_matrix.path.name
        self._users_matrix = self._moved_into_clone(users_matrix)
        self._matrix_by_commit: dict[str, Matrix | None] = {}

    @property
    def file_path(self) -> str:
        """Give the matrix file's path from the top of the repository."""
        return self.repository_path(self.file_name)

    @property
    def prefix(self) -> str:
        """Give the project's path prefix in the repository, such as `python/`. It is empty at the top level."""
        if not self._folder.parts:
            return ""
        return f"{self._folder.as_posix()}/"

    def repository_path(self, path: str) -> str:
        """Turn a path from the project's root into one from the repository's top. Raise ValueError if it is outside."""
        return (self.root / path).relative_to(self._clone.folder).as_posix()

    def committed_at(self, commit: str) -> Matrix | None:
        """Give the matrix that is committed at a commit, or None if there is none that can be read."""
        if commit not in self._matrix_by_commit:
            self._matrix_by_commit[commit] = self._load(commit)
        return self._matrix_by_commit[commit]

    def in_force_at(self, commit: str) -> Matrix:
        """Give the matrix that a commit is built by."""
        return self.committed_at(commit) or self.committed_at(self._head) or self._users_matrix

    def variant(self, commit: str, name: str, step: str) -> Variant:
        """Give the definition by which a variant's step is run at a commit.

        Take the first matrix that has the step. So a check that was added last week can be run on last year's commit.
        """
        matrices = [self.committed_at(commit), self.committed_at(self._head), self._users_matrix]
        matrices += self._matrix_by_commit.values()  # a revert may bring back a variant that HEAD lacks
        for matrix in matrices:
            variant = find_variant(matrix, name, step)
            if variant:
                return variant
        raise AssertionError(f"triage asked for {name} {step}, which no matrix has")

    def _load(self, commit: str) -> Matrix | None:
        content = self._clone.read(commit, self.file_path)
        if content is None:
            return None
        copy = self._clone.folder / ".git/matrix.yaml"  # inside .git, so that the checked-out files don't change
        copy.write_bytes(content)
        try:
            return self._moved_into_clone(load_matrix(copy))
        except UsageError:
            return None

    def _moved_into_clone(self, matrix: Matrix) -> Matrix:
        """Point a matrix at the project's folder in the scratch clone, so that its steps run on the clone's files."""
        return replace(matrix, root=self.root, path=self.root / self.file_name)


def find_variant(matrix: Matrix | None, name: str, step: str) -> Variant | None:
    """Find the variant or the sweep's pair of this name, if the matrix has it with a build and with this step."""
    if not matrix:
        return None
    for variant in [*matrix.variants, find_pair_variant(matrix, name)]:
        if variant and variant.name == name and variant.build and step in variant.step_names:
            return variant
    return None


def find_step(variant: Variant, name: str) -> Step | None:
    """Find the definition of a variant's step. For the audit, which has no definition, return the build's."""
    if name in (BUILD, AUDIT):
        return variant.build
    for check in variant.checks:
        if check.name == name:
            return check
    return None
