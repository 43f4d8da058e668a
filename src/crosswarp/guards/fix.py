"""Works out the fixed files, and writes them.

An edit is made only if `changes.compare` finds that no build compiles other tokens after it. That check sees just the
resulting file, so a mistake in the simplifier can't slip through it.
"""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from crosswarp.errors import BadInput
from crosswarp.findings import Finding
from crosswarp.guards import edits
from crosswarp.guards.changes import compare
from crosswarp.guards.diff import UntouchedBytes, unified, untouched
from crosswarp.guards.edits import Splice
from crosswarp.guards.review import Edit
from crosswarp.guards.scan import scan
from crosswarp.preprocessor import Project, Source, bounded
from crosswarp.rules.applying import unreadable
from crosswarp.rules.suppression import AcceptedFindings
from crosswarp.sources import files


class Rewrite(NamedTuple):
    """One file's bytes, before and after the fix."""

    old: bytes
    new: bytes
    rounds: tuple[list[UntouchedBytes], ...] = ()
    """What each round of fixing left untouched, for the diff."""


class Fixes(msgspec.Struct, frozen=True):
    """All that `--fix` does to a project."""

    files: dict[str, Rewrite]
    fixed: list[Finding]
    left: list[Finding]
    """The findings that remain, with the line numbers that they have in the fixed files."""

    @property
    def freed_lines(self) -> int:
        return sum(rewrite.old.count(b"\n") - rewrite.new.count(b"\n") for rewrite in self.files.values())

    def diff(self) -> bytes:
        """Write a unified diff of all the files."""
        lines: list[bytes] = []
        for path, rewrite in sorted(self.files.items()):
            lines += unified(path, rewrite.old, rewrite.new, rewrite.rounds)
        return b"".join(lines)


def fix(project: Project, baseline: AcceptedFindings | None = None) -> Fixes:
    """Work out the fixes, and write nothing. One fix may uncover another, so it goes on until a scan finds none."""
    rewrites: dict[str, Rewrite] = {}
    fixed: list[Finding] = []
    while True:
        found = scan(project, baseline)
        proved = {}
        for path, proposed in found.edits.items():
            if not _obstacle(project, path):
                proved[path] = _proved(project, path, proposed)
        if not any(proved.values()):
            return Fixes(rewrites, fixed, _explain_refusals(project, found.findings, found.edits))

        for path, chosen in proved.items():
            if chosen:
                rewrites[path] = _add_round(rewrites.get(path), project.scope(path).source.data, chosen)
            for edit in chosen:
                fixed += edit.findings
        new_bytes = {path: rewrite.new for path, rewrite in rewrites.items()}
        project = Project(project.matrix, project.named, new_bytes)


def write(project: Project, fixes: Fixes) -> Fixes:
    """Write the fixed files, and return what was really done. A file that can't be written keeps its findings."""
    written = {}
    failures = []
    for path, rewrite in fixes.files.items():
        try:
            files.write(project.root / path, rewrite.old, rewrite.new)
        except (BadInput, OSError) as error:
            failures.append(unreadable(path, BadInput(f"can't write it: {error}")))
        else:
            written[path] = rewrite
    failed_paths = {failure.path for failure in failures}
    fixed = [finding for finding in fixes.fixed if finding.path not in failed_paths]
    not_fixed = [finding for finding in fixes.fixed if finding.path in failed_paths]
    return Fixes(written, fixed, [*fixes.left, *failures, *not_fixed])


def _add_round(earlier: Rewrite | None, data: bytes, chosen: list[Edit]) -> Rewrite:
    """Make edits in `data`, which is what the earlier rounds left of a file."""
    if earlier is None:
        earlier = Rewrite(data, data)
    splices = _splices(chosen)
    return Rewrite(earlier.old, edits.apply(data, splices), (*earlier.rounds, untouched(len(data), splices)))


def _splices(chosen: Iterable[Edit]) -> list[Splice]:
    splices = []
    for edit in chosen:
        splices += edit.splices
    return splices


def _proved(project: Project, path: str, proposed: list[Edit], accepted: tuple[Edit, ...] = ()) -> list[Edit]:
    """Choose the edits that can be proved on top of those already accepted: all at once, or else half by half."""
    if project.index.counts_in_conditions(path):
        return []  # removing a use of `__COUNTER__` would change every later value
    if _changes_nothing(project, path, [*accepted, *proposed]):
        return proposed
    if len(proposed) <= 1:
        return []
    half = len(proposed) // 2
    first = _proved(project, path, proposed[:half], accepted)
    second = _proved(project, path, proposed[half:], (*accepted, *first))
    return first + second


def _changes_nothing(project: Project, path: str, chosen: list[Edit]) -> bool:
    before = project.scope(path).source
    try:
        with bounded():
            after = Source(edits.apply(before.data, _splices(chosen)))
            return not compare(project, path, before, after)
    except BadInput:
        return False


def _obstacle(project: Project, path: str) -> str | None:
    """Say why a file must not be written, whatever the edit."""
    if project.git_refusal:
        return f"git can't say which files it ignores ({project.git_refusal})"
    # Replacing the file would split it from its other names. Writing into it would change files that nobody judged.
    if (project.root / path).stat().st_nlink > 1:
        return "the file has other hard links; replace it with a copy, or edit it by hand"
    return None


def _explain_refusals(project: Project, findings: list[Finding], refused: dict[str, list[Edit]]) -> list[Finding]:
    """Add to the finding of each refused edit why it was not made."""
    explained = {}
    for path, proposed in refused.items():
        obstacle = _obstacle(project, path)
        why = "the edit could not be proved, and was not made"
        if obstacle:
            why = f"the edit was not made, since {obstacle}"
        for edit in proposed:
            for finding in edit.findings:
                explained[finding] = replace(finding, fixable=False, message=f"{finding.message}; {why}")
    return [explained.get(finding, finding) for finding in findings]
