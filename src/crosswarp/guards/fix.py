"""Works out the fixed files for `guards --fix`, and writes them.

A *round* is one scan, which proposes an edit for each chain with a dead guard, and the applying of those edits in
memory. Rounds repeat until no edit is left, because one fix may uncover another.

An edit is made only if `changes.compare` finds that every supported and downstream build compiles the same tokens after
it. Such an edit is *proved*. The check sees only the old and the new file, so it also catches a bug in the code that
proposed the edit.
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
    """For each round of scanning and editing, the byte ranges that it didn't change. The diff is built from these."""


class Fixes(msgspec.Struct, frozen=True):
    """The result of `--fix`: the changed files by path, the findings that were fixed, and those that were not."""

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
    """Work out the fixes, and write nothing. The findings that the user accepted in `baseline` are not fixed."""
    rewrites: dict[str, Rewrite] = {}
    fixed: list[Finding] = []
    while True:
        scan_result = scan(project, baseline)
        proved_by_path = {}
        for path, proposed_edits in scan_result.edits.items():
            if not _why_unwritable(project, path):
                proved_by_path[path] = _provable_edits(project, path, proposed_edits)
        if not any(proved_by_path.values()):  # done: any edit that is still proposed can't be made
            return Fixes(rewrites, fixed, _explain_refusals(project, scan_result.findings, scan_result.edits))

        for path, proved_edits in proved_by_path.items():
            if proved_edits:
                rewrites[path] = _add_round(rewrites.get(path), project.scope(path).source.data, proved_edits)
            for edit in proved_edits:
                fixed += edit.findings
        new_bytes = {path: rewrite.new for path, rewrite in rewrites.items()}
        # The next round scans the edited bytes in memory.
        project = Project(project.matrix, project.named, overlay=new_bytes)


def write(project: Project, fixes: Fixes) -> Fixes:
    """Write the fixed files, and return what was really done. A file that can't be written keeps its findings."""
    written = {}
    failures = []
    for path, rewrite in fixes.files.items():
        try:
            files.write(project.root / path, rewrite.old, rewrite.new)  # refuses if the file no longer holds `old`
        except (BadInput, OSError) as error:
            # `unreadable` makes the finding for any file that can't be processed.
            failures.append(unreadable(path, BadInput(f"can't write it: {error}")))
        else:
            written[path] = rewrite
    failed_paths = {failure.path for failure in failures}
    fixed = [finding for finding in fixes.fixed if finding.path not in failed_paths]
    not_fixed = [finding for finding in fixes.fixed if finding.path in failed_paths]
    return Fixes(written, fixed, [*fixes.left, *failures, *not_fixed])


def _add_round(earlier: Rewrite | None, data: bytes, chosen_edits: list[Edit]) -> Rewrite:
    """Apply one round's edits to `data`, the file's bytes after the earlier rounds."""
    if earlier is None:
        earlier = Rewrite(data, data)
    splices = _splices(chosen_edits)
    return Rewrite(earlier.old, edits.apply(data, splices), (*earlier.rounds, untouched(len(data), splices)))


def _splices(chosen_edits: Iterable[Edit]) -> list[Splice]:
    splices = []
    for edit in chosen_edits:
        splices += edit.splices
    return splices


def _provable_edits(project: Project, path: str, proposed: list[Edit], accepted: tuple[Edit, ...] = ()) -> list[Edit]:
    """Return the proposed edits that can be proved together with the already `accepted` ones.

    Usually all can, so they are tried at once. Otherwise each half is tried separately, to drop only the bad edits.
    """
    if project.index.conditions_may_use_counter(path):
        return []  # removing a use of `__COUNTER__` would change every later value
    if _changes_nothing(project, path, [*accepted, *proposed]):
        return proposed
    if len(proposed) <= 1:
        return []
    half = len(proposed) // 2
    from_first_half = _provable_edits(project, path, proposed[:half], accepted)
    from_second_half = _provable_edits(project, path, proposed[half:], (*accepted, *from_first_half))
    return from_first_half + from_second_half


def _changes_nothing(project: Project, path: str, chosen_edits: list[Edit]) -> bool:
    """Tell whether every supported and downstream build compiles the same tokens after these edits."""
    before = project.scope(path).source
    try:
        with bounded():
            after = Source(edits.apply(before.data, _splices(chosen_edits)))
            return not compare(project, path, before, after)
    except BadInput:  # the edited file is malformed or too complex, so nothing is proved
        return False


def _why_unwritable(project: Project, path: str) -> str | None:
    """Return the reason why a file must not be written, whatever the edit, or None if it may be."""
    if project.git_refusal:
        return f"git can't say which files it ignores ({project.git_refusal})"
    # Replacing the file would break the hard link, and writing in place would change paths that were not scanned.
    if (project.root / path).stat().st_nlink > 1:
        return "the file has other hard links; replace it with a copy, or edit it by hand"
    return None


def _explain_refusals(project: Project, findings: list[Finding], refused: dict[str, list[Edit]]) -> list[Finding]:
    """Return the findings, with the reason appended to each one whose edit was refused."""
    explained = {}
    for path, proposed in refused.items():
        obstacle = _why_unwritable(project, path)
        why = "the edit could not be proved, and was not made"
        if obstacle:
            why = f"the edit was not made, since {obstacle}"
        for edit in proposed:
            for finding in edit.findings:
                explained[finding] = replace(finding, fixable=False, message=f"{finding.message}; {why}")
    return [explained.get(finding, finding) for finding in findings]
