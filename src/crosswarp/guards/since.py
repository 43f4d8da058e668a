"""Finds which builds compile different code than at an earlier commit, for `guards --since`."""

from collections.abc import Iterator

import msgspec

from crosswarp.errors import BadInput
from crosswarp.git.calls import GitError, git, git_paths, resolve
from crosswarp.git.changes import changes_since
from crosswarp.guards.changes import TokenChange, compare
from crosswarp.preprocessor import Project, Source, bounded
from crosswarp.sources import files
from crosswarp.words import shown

_LARGEST_GAP = 3
"""Changed lines this close together are one run, if they concern the same builds."""


class Changed(msgspec.Struct, frozen=True):
    """A run of lines that some builds now compile differently."""

    path: str
    line: int
    """The first line of the run."""
    variants: tuple[str, ...]
    """Those builds, by the names that `named_builds` gives them."""


def named_builds(project: Project) -> dict[str, int]:
    """Map the name of each variant, downstream build and supported toolkit to its configurations."""
    space = project.space
    builds = space.variants | space.downstream
    # A variant may be named after its toolkit. The name then covers all of that toolkit, not just the variant's archs.
    for name, mask in space.supported_toolkits.items():
        builds[name] = builds.get(name, 0) | mask
    return builds


def changed_since(project: Project, revision: str) -> list[Changed]:
    """Compare the selected C-family files in the working tree with those at a revision."""
    if project.git_refusal:
        raise GitError(f"--since needs git, which refuses this checkout: {project.git_refusal}")
    builds = named_builds(project)
    runs: list[Changed] = []
    for path, changes in _changes_by_file(project, resolve(project.root, revision)):
        previous_line = None
        for change in changes:
            names = tuple(name for name, mask in builds.items() if mask & change.configurations)
            is_close = previous_line is not None and change.line - previous_line <= _LARGEST_GAP
            if not is_close or names != runs[-1].variants:
                runs.append(Changed(shown(path), change.line, names))
            previous_line = change.line
    return runs


def _changes_by_file(project: Project, commit: str) -> Iterator[tuple[str, list[TokenChange]]]:
    root = project.root
    edited = [change.path for change in changes_since(root, commit) if change.path.endswith(files.C_FAMILY)]
    existed = set(git_paths(root, "ls-tree", "-r", "-z", "--name-only", commit))
    for path in sorted(set(files.select(project.matrix, edited, project.names))):
        old = b""
        if path in existed:
            old = git(root, "cat-file", "blob", f"{commit}:./{path}")
        try:
            with bounded():
                changes = compare(project, path, Source(files.as_text(old)), Source(project.read(path)))
        except BadInput:
            # A version that can't be read may differ for every build.
            changes = [TokenChange(1, project.space.required)]
        yield path, changes
