"""Every finding of `crosswarp guards`."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from crosswarp.findings import Finding, Kind
from crosswarp.guards import files
from crosswarp.guards.limits import BadInput
from crosswarp.guards.misspellings import lone_near_misses
from crosswarp.guards.outside import guards_outside
from crosswarp.guards.project import Project, bounded
from crosswarp.guards.review import Edit, Review
from crosswarp.guards.suppression import Baseline, Silencer

Rule = Callable[[Project, str], Iterable[Finding]]
RULES: list[Rule] = [guards_outside, lone_near_misses]
"""Rules beyond `#if` chains. Each is given every selected path, in any language, and may raise BadInput.

They only report. A rule that must also stop `--fix` from touching a chain belongs in `wrong.RULES`.
"""


class Scan(NamedTuple):
    findings: list[Finding]
    edits: dict[str, list[Edit]]


def scan(project: Project, baseline: Baseline | None = None) -> Scan:
    baseline = baseline or Baseline()
    findings, edits = [], {}
    for path in project.selected:
        try:
            with bounded():
                if path.endswith(files.C_FAMILY) and project.may_have_guards(path) and not _is_alias(project, path):
                    scope = project.scope(path)
                    review = Review(scope, Silencer(scope.source.data, baseline))
                    findings += review.findings
                    edits[path] = review.edits
        except BadInput as error:
            findings += _shown([unreadable(path, error)], b"", baseline)
        else:
            findings += apply_rules(project, path, RULES, baseline)
        project.release(path)
    findings.sort(key=lambda finding: (finding.path, finding.line or 0))
    return Scan(findings, {path: some for path, some in edits.items() if some})


def apply_rules(project: Project, path: str, rules: Iterable[Rule], baseline: Baseline) -> Iterator[Finding]:
    """What the rules find in a file, less what is silenced."""
    try:
        with bounded():
            found = [finding for rule in rules for finding in rule(project, path)]
            if found and not _is_alias(project, path):
                yield from _shown(found, project.read(path), baseline)
    except BadInput as error:
        yield from _shown([unreadable(path, error)], b"", baseline)


def unreadable(path: str, error: BadInput) -> Finding:
    message = f"{error}; the file was not checked"
    return Finding(path=files.shown(path), line=error.line, kind=Kind.UNREADABLE, rule="unreadable", message=message)


def _shown(findings: list[Finding], data: bytes, baseline: Baseline) -> list[Finding]:
    silencer = Silencer(data, baseline)
    return [finding for finding in findings if not silencer.silences(finding)]


def _is_alias(project: Project, path: str) -> bool:
    """A link's target is judged under its own name, if it is the project's at all."""
    return (project.root / path).is_symlink() and (project.root / path).exists()
