"""Finds which builds compile different code than at an earlier commit, for `guards --since`.

If the only edit since the commit is at line 40 of kernel.cu, under `#if CUDA_VERSION >= 12040`, the result is one
`Changed` for that line. It names the variants, downstream builds and supported toolkits that have CUDA 12.4 or later.

The variants are those that `plan --since` names, since the caller passes that answer in. The others are never built,
so they are judged by the matrix.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import msgspec
from msgspec.structs import replace

from crosswarp.errors import BadInput
from crosswarp.git.calls import git, git_paths, resolve
from crosswarp.git.changes import changes_since
from crosswarp.guards.changes import TokenChange, compare
from crosswarp.guards.reach import EditReach
from crosswarp.preprocessor import Project, Source, bounded
from crosswarp.sources import files
from crosswarp.words import shown

_LARGEST_GAP = 3
"""Changed lines at most this many lines apart are reported together, if they affect the same builds."""


class Changed(msgspec.Struct, frozen=True, omit_defaults=True):
    """A group of nearby lines that some builds now compile differently."""

    path: str
    line: int
    """The number of the group's first line."""
    variants: tuple[str, ...]
    """The names of the affected builds (see `build_names`). Despite the field's name, not all are variants."""
    doubt: str | None = None
    """Why they count as affected, if no compiled token is known to have changed."""


def build_names(project: Project) -> list[str]:
    """Name each variant, downstream build and supported toolkit."""
    return list({**project.space.variants, **project.space.downstream, **project.space.supported_toolkits})


def changed_since(project: Project, revision: str, reaches: Mapping[str, Mapping[str, EditReach]]) -> list[Changed]:
    """Compare the working tree with a revision. `reaches` says, by variant and by file, what each change affects."""
    names_by_place: dict[tuple[str, str, int], list[str]] = defaultdict(list)
    for variant, reach_by_path in reaches.items():
        for path in files.under(list(reach_by_path), project.names or ["."]):
            reach = reach_by_path[path]
            for line in reach.lines:
                names_by_place[path, reach.doubt or "", line].append(variant)

    unbuilt = project.space.downstream | project.space.supported_toolkits
    for path, changes in _changes_by_file(project, resolve(project.root, revision)):
        for change in changes:
            names = names_by_place[path, "", change.line]
            for name, mask in unbuilt.items():
                if name in names or not mask & change.configurations:
                    continue
                # A variant may be named after its toolkit, of which it builds only some archs, in one way.
                names.append(f"other builds of {name}" if name in project.space.variants else name)
    return _grouped(names_by_place)


def _grouped(names_by_place: Mapping[tuple[str, str, int], list[str]]) -> list[Changed]:
    groups: list[Changed] = []
    previous_line = 0
    for (path, doubt, line), names in sorted(names_by_place.items()):
        group = Changed(shown(path), line, tuple(names), shown(doubt) or None)  # `shown` copes with a non-UTF-8 name
        is_like_last = bool(groups) and replace(groups[-1], line=line) == group
        if names and not (is_like_last and line - previous_line <= _LARGEST_GAP):
            groups.append(group)
        previous_line = line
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
