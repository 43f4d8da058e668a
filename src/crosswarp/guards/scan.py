"""Every finding of `crosswarp guards`."""

from typing import NamedTuple

from crosswarp.errors import BadInput
from crosswarp.findings import Finding
from crosswarp.guards.review import Edit, Review
from crosswarp.preprocessor.project import Project, bounded
from crosswarp.rules.applying import Rule, apply_rules, is_alias, not_silenced, unreadable
from crosswarp.rules.misspellings import lone_near_misses
from crosswarp.rules.readers import guards_outside
from crosswarp.rules.suppression import AcceptedFindings, Silencer
from crosswarp.sources import files

RULES: list[Rule] = [guards_outside, lone_near_misses]
"""Rules beyond `#if` chains. Each is given every selected path, in any language, and may raise BadInput.

They only report. A rule that must also stop `--fix` from touching a chain belongs in `wrong.RULES`.
"""


class Scan(NamedTuple):
    findings: list[Finding]
    edits: dict[str, list[Edit]]


def scan(project: Project, baseline: AcceptedFindings | None = None) -> Scan:
    baseline = baseline or AcceptedFindings()
    findings, edits = [], {}
    for path in project.selected:
        try:
            with bounded():
                if path.endswith(files.C_FAMILY) and project.may_have_guards(path) and not is_alias(project, path):
                    scope = project.scope(path)
                    review = Review(scope, Silencer(scope.source.data, baseline))
                    findings += review.findings
                    edits[path] = review.edits
        except BadInput as error:
            findings += not_silenced([unreadable(path, error)], b"", baseline)
        else:
            findings += apply_rules(project, path, RULES, baseline)
        project.release(path)
    findings.sort(key=lambda finding: (finding.path, finding.line or 0))
    return Scan(findings, {path: some for path, some in edits.items() if some})
