"""Applies rules to a file, and leaves out what is silenced."""

from collections.abc import Callable, Iterable, Iterator

from crosswarp.errors import BadInput
from crosswarp.findings import Finding, Kind
from crosswarp.preprocessor.project import Project, bounded
from crosswarp.rules.suppression import AcceptedFindings, Silencer
from crosswarp.words import shown

Rule = Callable[[Project, str], Iterable[Finding]]


def apply_rules(project: Project, path: str, rules: Iterable[Rule], baseline: AcceptedFindings) -> Iterator[Finding]:
    """What the rules find in a file, less what is silenced."""
    try:
        with bounded():
            found = [finding for rule in rules for finding in rule(project, path)]
            if found and not is_alias(project, path):
                yield from not_silenced(found, project.read(path), baseline)
    except BadInput as error:
        yield from not_silenced([unreadable(path, error)], b"", baseline)


def unreadable(path: str, error: BadInput) -> Finding:
    message = f"{error}; the file was not checked"
    return Finding(path=shown(path), line=error.line, kind=Kind.UNREADABLE, rule="unreadable", message=message)


def not_silenced(findings: list[Finding], data: bytes, baseline: AcceptedFindings) -> list[Finding]:
    silencer = Silencer(data, baseline)
    return [finding for finding in findings if not silencer.silences(finding)]


def is_alias(project: Project, path: str) -> bool:
    """A link's target is judged under its own name, if it is the project's at all."""
    return (project.root / path).is_symlink() and (project.root / path).exists()
