"""Judges the `#if` chains of one file."""

from typing import NamedTuple

from msgspec.structs import replace

from crosswarp.errors import BadInput
from crosswarp.findings import Finding, Kind
from crosswarp.guards import edits, untested
from crosswarp.guards.edits import Splice
from crosswarp.guards.simplify import Layout, Simplified, simplify
from crosswarp.guards.withholding import reason_to_withhold
from crosswarp.preprocessor.bdd import may
from crosswarp.preprocessor.scope import Scope
from crosswarp.preprocessor.source import CONDITIONAL, Branch, Chain
from crosswarp.rules import guard_mistakes
from crosswarp.rules.settled import Settled, find_settled, home
from crosswarp.rules.suppression import Silencer, asks_to_keep
from crosswarp.words import shown

_RULES = {Kind.DEAD: "dead-guard", Kind.KEPT: "kept-guard", Kind.UNTESTED: "untested-branch"}


class Edit(NamedTuple):
    """The change to one chain, and the findings that it settles."""

    splices: list[Splice]
    findings: list[Finding]


class Review:
    def __init__(self, scope: Scope, silencer: Silencer) -> None:
        self.scope, self.source, self.silencer = scope, scope.source, silencer
        self.findings: list[Finding] = []
        self.edits: list[Edit] = []
        self._closed: set[Branch | None] = set()
        """Branches that we don't look into: they go, or their guard is wrong."""
        self._untested: set[Branch | None] = set()
        for chain in self.source.chains:
            if chain.parent in self._untested:
                self._untested.update(chain.branches)
            if chain.parent in self._closed:
                self._closed.update(chain.branches)
            elif self._has_guard(chain):
                self._judge(chain)

    def _has_guard(self, chain: Chain) -> bool:
        scope = self.scope
        words = {token for branch in chain.branches if not branch.is_else for token in scope.tokens(branch)}
        if not scope.project.leads_to_version(words):
            return False
        return bool(may(scope.tested(chain.branches[0])) & scope.passes & scope.project.space.required)

    def _finding(self, branch: Branch, kind: Kind, message: str, rule: str = "") -> Finding:
        line, source = branch.directive.line, self.source.quote(branch.directive)
        return Finding(
            path=shown(self.scope.path),
            line=line,
            kind=kind,
            rule=rule or _RULES[kind],
            message=message,
            source=source,
        )

    def _report(self, finding: Finding) -> bool:
        if shown := not self.silencer.silences(finding):
            self.findings.append(finding)
        return shown

    def _judge(self, chain: Chain) -> None:
        tests = [branch for branch in chain.branches if not branch.is_else]
        for branch in tests:
            parses = all(atom.parses for atom in self.scope.condition(branch).atoms())
            if not (parses or self.scope.project.macros.version_names.isdisjoint(self.scope.tokens(branch))):
                raise BadInput("this condition is not an integer expression", branch.directive.line)
        mistakes = [
            (branch, one) for branch in tests for rule in guard_mistakes.RULES for one in rule(self.scope, branch)
        ]
        for branch, (rule, message, suggestion) in mistakes:
            self._report(replace(self._finding(branch, Kind.WRONG, message, rule), suggestion=suggestion))
        if mistakes:
            self._closed.update(chain.branches)
        elif not self._enforces(chain):
            self._simplify(chain, tests)
            self._find_untested(chain)

    def _enforces(self, chain: Chain) -> bool:
        """Whether a branch is an `#error`, perhaps behind a switch of its own."""
        for branch in chain.branches:
            inside = self.source.directives_in(branch.directive.end, branch.closer.start)
            errors = [directive for directive in inside if directive.keyword == "error"]
            if any(self.source.branch_at(error.start) is branch for error in errors):
                return True
            bounds = zip((branch.directive, *inside), (*inside, branch.closer), strict=True)
            only_errors = errors and all(d.keyword == "error" or d.keyword in CONDITIONAL for d in inside)
            if only_errors and all(self.source.is_blank(one.end, following.start) for one, following in bounds):
                return True
        return False

    def _simplify(self, chain: Chain, tests: list[Branch]) -> None:
        scope = self.scope
        reached = may(scope.tested(tests[0])) & scope.passes & scope.project.space.supported
        conditions: dict[Branch, bool | str] = {}
        findings: list[Finding] = []
        for branch in tests:
            settled = find_settled(scope, scope.condition(branch), branch.directive.start)
            if not (settled := [one for one in settled if home(one.macros) & reached]):
                continue
            outcome, layout = simplify(scope, branch, settled), Layout(scope, branch)
            for comparison, who in outcome.kept:
                self._report(self._finding(branch, Kind.KEPT, f"{_reason(layout, comparison)}, but {who}"))
            if not outcome.removed:
                continue
            term = outcome.term
            condition = term.op == "true" if term.op in ("true", "false") else layout.text(term)
            finding = self._dead(branch, outcome, layout, condition)
            if self.silencer.silences(finding):
                continue
            if asks_to_keep(self.source.data[slice(*_doomed(branch, condition))]):
                self._report(self._finding(branch, Kind.KEPT, f"{finding.message}, but a comment keeps part of it"))
                continue
            if reason := reason_to_withhold(scope, branch, condition):
                self._report(self._finding(branch, Kind.KEPT, f"{finding.message}, but {reason}"))
                continue
            conditions[branch] = condition
            findings.append(finding)
            if condition is True:
                break
        if not conditions:
            return
        splices = edits.rewrite(self.source, chain, conditions)
        # Lines that no one branch frees, such as the `#endif`, count for the last.
        freed = sum(self.source.text.count("\n", start, end) - text.count("\n") for start, end, text in splices)
        findings[-1] = replace(findings[-1], frees=freed - sum(finding.frees for finding in findings[:-1]))
        self.findings += findings
        self.edits.append(Edit(splices, findings))
        cut = set(splices)
        self._closed.update(one for one in chain.branches if Splice(one.directive.start, one.closer.start) in cut)

    def _dead(self, branch: Branch, outcome: Simplified, layout: Layout, condition: bool | str) -> Finding:
        message = "; ".join(_reason(layout, comparison) for comparison in outcome.removed)
        frees = self.source.text.count("\n", *_doomed(branch, condition))
        if isinstance(condition, str):
            suggestion = f"#{'elif' if branch.index else 'if'} {layout.quote(outcome.term)}"
            frees = max(self.source.body(branch.directive).count("\n") - condition.count("\n"), 0)
        elif condition:
            suggestion = "keep this branch without its test" + ", and remove those after it" * bool(frees)
        else:
            suggestion = "remove this branch"
        return replace(self._finding(branch, Kind.DEAD, message), suggestion=suggestion, fixable=True, frees=frees)

    def _find_untested(self, chain: Chain) -> None:
        if not self.scope.project.matrix.variants:
            return
        for branch in chain.branches:
            if branch not in self._untested and (row := untested.missing_variant(self.scope, branch)):
                self._untested.add(branch)
                message = f"a supported build compiles this branch, and no variant does; {row} would"
                self._report(self._finding(branch, Kind.UNTESTED, message))


def _reason(layout: Layout, comparison: Settled) -> str:
    quoted = [layout.quote(term) for term in comparison.terms]
    if len(quoted) > 1:
        quoted = [f"({text})" if term.args else text for term, text in zip(comparison.terms, quoted, strict=True)]
    return f"`{f' {comparison.op} '.join(quoted)}` is {comparison.verdict.reason}"


def _doomed(branch: Branch, condition: bool | str) -> tuple[int, int]:
    """The branches that go if this one gets a new condition."""
    if condition is True:
        return branch.closer.start, branch.chain.endif.start
    return branch.directive.start, branch.closer.start if condition is False else branch.directive.start
