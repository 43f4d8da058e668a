"""Works out the fixed files. An edit is made only if `changes.compare`, which sees just its result, passes it."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from crosswarp.findings import Finding
from crosswarp.guards import edits
from crosswarp.guards.changes import compare
from crosswarp.guards.limits import BadInput
from crosswarp.guards.project import Project, bounded
from crosswarp.guards.review import Edit
from crosswarp.guards.scan import scan
from crosswarp.guards.source import Source
from crosswarp.guards.suppression import Baseline


class Rewrite(NamedTuple):
    old: bytes
    new: bytes


class Fixes(NamedTuple):
    files: dict[str, Rewrite]
    fixed: list[Finding]
    left: list[Finding]
    """With the lines that they have in the fixed files."""


def fix(project: Project, baseline: Baseline | None = None) -> Fixes:
    """Writes nothing. One fix may uncover another, so it goes on until a scan of the result has none."""
    rewrites: dict[str, Rewrite] = {}
    fixed: list[Finding] = []
    while True:
        found = scan(project, baseline)
        proved = {path: good for path, some in found.edits.items() if (good := _proved(project, path, some))}
        if not proved:
            refused = {finding for some in found.edits.values() for edit in some for finding in edit.findings}
            return Fixes(rewrites, fixed, [_unproved(one) if one in refused else one for one in found.findings])
        for path, good in proved.items():
            data = project.scope(path).source.data
            rewrites[path] = Rewrite(rewrites[path].old if path in rewrites else data, _apply(data, good))
            fixed += [finding for edit in good for finding in edit.findings]
        project = Project(project.matrix, project.named, {path: rewrite.new for path, rewrite in rewrites.items()})


def _apply(data: bytes, chosen: Iterable[Edit]) -> bytes:
    return edits.apply(data, (splice for edit in chosen for splice in edit.splices))


def _proved(project: Project, path: str, proposed: list[Edit], accepted: tuple[Edit, ...] = ()) -> list[Edit]:
    """As many of the edits as hold together: all at once if they do, else by halves."""
    if project.index.counts_in_conditions(path):  # removing one would change every later value
        return []
    before = project.scope(path).source
    try:
        with bounded():
            if not compare(project, path, before, Source(_apply(before.data, (*accepted, *proposed)))):
                return proposed
    except BadInput:
        pass
    if (half := len(proposed) // 2) == 0:
        return []
    first = _proved(project, path, proposed[:half], accepted)
    return first + _proved(project, path, proposed[half:], (*accepted, *first))


def _unproved(finding: Finding) -> Finding:
    return replace(finding, fixable=False, message=f"{finding.message}; the edit could not be proved, and was not made")
