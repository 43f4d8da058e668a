"""Rewrites a condition without its settled comparisons, as briefly as keeps its meaning."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from crosswarp.errors import BadInput
from crosswarp.preprocessor import expression, lexer, limits
from crosswarp.preprocessor.bdd import ALWAYS, NEVER, Truth, may
from crosswarp.preprocessor.conditions import Term, connect
from crosswarp.preprocessor.scope import Scope
from crosswarp.preprocessor.source import Branch
from crosswarp.preprocessor.toolchain_macros import USE_ROCM
from crosswarp.rules.settled import Settled, backends_in, home

TRUE, FALSE = Term("true", ALWAYS, changed=True), Term("false", NEVER, changed=True)
_ONE_LINE = 80


class Simplified(NamedTuple):
    term: Term
    removed: list[Settled]
    kept: list[tuple[Settled, str]]
    """Each with who needs it."""


def simplify(scope: Scope, branch: Branch, comparisons: list[Settled]) -> Simplified:
    if len(comparisons) > limits.COMPARISONS:
        message = f"this condition has over {limits.COMPARISONS} dead comparisons"
        raise BadInput(message, branch.directive.line)
    space, offset = scope.project.space, branch.directive.start
    asked = scope.tested(branch) & scope.viable_at(offset)
    term = original = scope.condition(branch)
    removed, kept = [], []
    for comparison in comparisons:
        differences: list[int] = []
        for stand_in in _stand_ins(scope, comparison, offset):
            candidate = _put(term, comparison, stand_in)
            differences.append(may((candidate.truth ^ original.truth) & asked) & space.required)
            # A branch for old versions that another backend takes is that backend's code, however its test is spelled.
            foreign = 0 if comparison.verdict.answer else differences[0] & ~home(comparison.macros)
            if not differences[-1] | foreign:
                term = candidate
                removed.append(comparison)
                break
        else:
            kept.append(
                (comparison, _who_needs(scope, comparison, foreign, min(differences, key=int.bit_count), offset))
            )
    if not removed:
        return Simplified(term, removed, kept)

    # A test for presence stays while a comparison that it protects does.
    spent = {macro.name for one in removed for macro in one.macros}
    spent |= {name for one in removed for part in one.terms for atom in part.atoms() for name in atom.expanded}
    spent -= {name for atom in term.atoms() for name in (*atom.versions, *atom.expanded)}
    term = _prune(term, spent, asked & space.required)
    # Tests for the backend go only if no backend needs them, supported or not.
    return Simplified(_prune(term, {USE_ROCM}, asked), removed, kept)


def _stand_ins(scope: Scope, comparison: Settled, offset: int) -> Iterator[Term]:
    """What is left of a comparison once its answer is known: perhaps only whether its macro is there."""

    def fresh(text: str) -> Term:
        return _unplaced(scope.evaluate(text, offset))

    answer = comparison.verdict.answer
    yield TRUE if answer else FALSE
    expanded = [name for term in comparison.terms for atom in term.atoms() for name in atom.expanded]
    names = (*filter(scope.project.is_derived, expanded[:1]), *(macro.name for macro in comparison.macros))
    tests = [f"defined({name})" for name in names]
    for test in (*tests, " && ".join(tests)) if answer else (f"!{test}" for test in tests):
        yield fresh(test)
        if answer and scope.project.space.hipified:
            yield fresh(f"{test} && !defined({USE_ROCM})")


def _unplaced(term: Term) -> Term:
    return term._replace(args=tuple(map(_unplaced, term.args)), node=None, changed=True)


def _who_needs(scope: Scope, comparison: Settled, foreign: int, least: int, offset: int) -> str:
    space = scope.project.space
    takers = [f"downstream build {name}" for name, mask in space.downstream.items() if mask & (least | foreign)]
    elsewhere = (foreign | least & ~home(comparison.macros)) & space.supported
    takers += [
        backend.label if backend.is_gpu else f"the {backend.label} build" for backend in backends_in(space, elsewhere)
    ]
    places = [place for macro in comparison.macros for place in scope.meanings.redefinitions(macro.name, offset)]
    if places and least & space.supported & home(comparison.macros):
        return f"{places[0]} redefines the macro"
    if not takers:
        return "no simpler test means the same where its macros are undefined"
    why = ""
    if elsewhere & space.hipified and not elsewhere & ~space.hipified and (macro := comparison.macros[0]).hipified:
        why = f": hipify renames {macro.name} to {macro.hipified}"
    return f"{' and '.join(takers)} {'take' if len(takers) > 1 else 'takes'} the other way{why}"


def _put(term: Term, comparison: Settled, stand_in: Term) -> Term:
    first, *rest = comparison.terms
    neutral = TRUE if comparison.op == "&&" else FALSE
    return _substitute(term, {id(first): stand_in._replace(node=first.node)} | {id(other): neutral for other in rest})


def _prune(term: Term, names: set[str], asked: Truth) -> Term:
    """Drops each `defined(X)` of these names that makes no difference; the later of two goes first."""
    for leaf in reversed(term.leaves()):
        if leaf.atom and leaf.atom.tested in names:
            shorter = (_substitute(term, {id(leaf): constant}) for constant in (TRUE, FALSE))
            same = [candidate for candidate in shorter if not may((candidate.truth ^ term.truth) & asked)]
            if same:
                return _prune(min(same, key=lambda candidate: len(candidate.atoms())), names, asked)
    return term


def _substitute(term: Term, replacements: dict[int, Term]) -> Term:
    """With constants folded. Terms that don't change stay the same objects."""
    if id(term) in replacements:
        return replacements[id(term)]
    args = [_substitute(arg, replacements) for arg in term.args]
    if all(new is old for new, old in zip(args, term.args, strict=True)):
        return term
    if term.op in ("&&", "||"):
        absorbing, neutral = (FALSE, TRUE) if term.op == "&&" else (TRUE, FALSE)
        if any(arg.op == absorbing.op for arg in args):
            return absorbing
        args = [arg for arg in args if arg.op != neutral.op]
        if len(args) < 2:
            return args[0] if args else neutral
    elif args[0].op in ("true", "false"):
        return TRUE if (args[0].op == "true") == (term.op == "()") else FALSE
    return Term(term.op, connect(term.op, (arg.truth for arg in args)), tuple(args), node=term.node, changed=True)


class Layout:
    """Writes terms back with the spacing and line breaks of the condition that they came from."""

    def __init__(self, scope: Scope, branch: Branch) -> None:
        self.body, self.tokens = scope.source.body(branch.directive), scope.tokens(branch)
        self.is_expression = not branch.directive.keyword.endswith("def")
        self.spans = expression.spans(self.body)

    def text(self, term: Term) -> str:
        while term.op == "()":
            (term,) = term.args
        text = self._render(term, "")
        joined = re.sub(rf"[ \t]*{lexer.SPLICE}[ \t]+|[ \t]+{lexer.SPLICE}", " ", text)
        return joined if len(joined) <= _ONE_LINE else text

    def quote(self, term: Term) -> str:
        """For a message."""
        return " ".join(lexer.readable(lexer.unsplice(self.text(term))).split())

    def _render(self, term: Term, parent: str) -> str:
        if not term.changed and term.node and self.is_expression:
            return self.body[self.spans[term.node.start][0] : self.spans[term.node.end - 1][1]]
        if term.atom:
            return f"defined({term.atom.tested})"
        if term.op == "!":
            inner = _bare(term.args[0])
            if inner.op == "!":
                return self._render(inner.args[0], parent)
            return f"!{self._render(term.args[0], '!')}"
        if term.op == "()":
            inner = _bare(term)
            needless = inner.op in ("!", parent) or (inner.atom and inner.atom.tested) or not parent
            return self._render(inner, parent) if needless else f"({self._render(inner, '')})"
        text = self._render(term.args[0], term.op)
        for arg in term.args[1:]:
            text += self._joint(arg, term.op) + self._render(arg, term.op)
        is_new = not term.node or term.node.op != term.op
        return f"({text})" if parent == "!" or (is_new and parent not in ("", term.op)) else text

    def _joint(self, arg: Term, op: str) -> str:
        at = arg.node.start if arg.node else 0
        if at > 1 and self.tokens[at - 1] == op:
            return self.body[self.spans[at - 2][1] : self.spans[at][0]]
        return f" {op} "


def _bare(term: Term) -> Term:
    return _bare(term.args[0]) if term.op == "()" else term
