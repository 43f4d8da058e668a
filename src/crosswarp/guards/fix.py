"""Works out the fixed files. An edit is made only if `changes.compare`, which sees just its result, passes it."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from crosswarp.errors import BadInput
from crosswarp.findings import Finding
from crosswarp.guards import edits
from crosswarp.guards.changes import compare
from crosswarp.guards.diff import LineSpan, untouched
from crosswarp.guards.review import Edit
from crosswarp.guards.scan import scan
from crosswarp.preprocessor.project import Project, bounded
from crosswarp.preprocessor.source import Source
from crosswarp.rules.suppression import AcceptedFindings


class Rewrite(NamedTuple):
    old: bytes
    new: bytes
    rounds: tuple[list[LineSpan], ...] = ()
    """What each round of fixing left untouched."""


class Fixes(NamedTuple):
    files: dict[str, Rewrite]
    fixed: list[Finding]
    left: list[Finding]
    """With the lines that they have in the fixed files."""


def fix(project: Project, baseline: AcceptedFindings | None = None) -> Fixes:
    """Writes nothing. One fix may uncover another, so it goes on until a scan of the result has none."""
    rewrites: dict[str, Rewrite] = {}
    fixed: list[Finding] = []
    while True:
        found = scan(project, baseline)
        proved = {}
        refused: dict[Finding, Finding] = {}
        for path, proposed in found.edits.items():
            obstacle = _obstacle(project, path)
            if not obstacle and (good := _proved(project, path, proposed)):
                proved[path] = good
                continue
            for edit in proposed:
                refused |= {finding: _not_made(finding, obstacle) for finding in edit.findings}
        if not proved:
            return Fixes(rewrites, fixed, [refused.get(finding, finding) for finding in found.findings])
        for path, good in proved.items():
            data = project.scope(path).source.data
            earlier = rewrites.get(path, Rewrite(data, data))
            spans = untouched(len(data), (splice for edit in good for splice in edit.splices))
            rewrites[path] = Rewrite(earlier.old, _apply(data, good), (*earlier.rounds, spans))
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


def _obstacle(project: Project, path: str) -> str | None:
    """Say why a file must not be written, whatever the edit."""
    if project.git_refusal:
        return f"git can't say which files it ignores ({project.git_refusal})"
    # Replacing the file would split it from its other names. Writing into it would change files that nobody judged.
    if (project.root / path).stat().st_nlink > 1:
        return "the file has other hard links; replace it with a copy, or edit it by hand"
    return None


def _not_made(finding: Finding, obstacle: str | None) -> Finding:
    why = f"the edit was not made, since {obstacle}" if obstacle else "the edit could not be proved, and was not made"
    return replace(finding, fixable=False, message=f"{finding.message}; {why}")
