"""Finds which builds compile different code than at an earlier commit, for `guards --since`.

If the only edit since the commit is at line 40 of kernel.cu, under `#if CUDA_VERSION >= 12040`, the result is one
`Changed` for that line. It names the variants, downstream builds and supported toolkits that have CUDA 12.4 or later.
"""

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
"""Changed lines at most this many lines apart are reported together, if they affect the same builds."""


class Changed(msgspec.Struct, frozen=True):
    """A group of nearby lines that some builds now compile differently."""

    path: str
    line: int
    """The number of the group's first line."""
    variants: tuple[str, ...]
    """The names of the affected builds (see `named_builds`). Despite the field's name, not all are variants."""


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
    if project.git_refusal:  # git's reason for refusing the checkout
        raise GitError(f"--since needs git, which refuses this checkout: {project.git_refusal}")
    builds = named_builds(project)
    groups: list[Changed] = []
    for path, changes in _changes_by_file(project, resolve(project.root, revision)):
        previous_line = None
        for change in changes:
            names = tuple(name for name, mask in builds.items() if mask & change.configurations)
            is_close = previous_line is not None and change.line - previous_line <= _LARGEST_GAP
            joins_last_group = is_close and names == groups[-1].variants
            if not joins_last_group:
                groups.append(Changed(shown(path), change.line, names))  # `shown` copes with a non-UTF-8 name
            previous_line = change.line
    return groups


def _changes_by_file(project: Project, commit: str) -> Iterator[tuple[str, list[TokenChange]]]:
    root = project.root
    edited_paths = [change.path for change in changes_since(root, commit) if change.path.endswith(files.C_FAMILY)]
    old_paths = set(git_paths(root, "ls-tree", "-r", "-z", "--name-only", commit))
    for path in sorted(set(files.select(project.matrix, edited_paths, project.names))):
        old_bytes = b""  # a new file is compared with an empty one
        if path in old_paths:
            # `./` makes the path relative to the project's root, which may be below the repository's.
            old_bytes = git(root, "cat-file", "blob", f"{commit}:./{path}")
        try:
            with bounded():
                changes = compare(project, path, Source(files.as_text(old_bytes)), Source(project.read(path)))
        except BadInput:
            # A version that can't be read may differ for every build.
            changes = [TokenChange(1, project.space.required)]
        yield path, changes
