"""Writes a simplified condition back as text, with the spacing and line breaks of the one that it came from."""

import re

from crosswarp.preprocessor import Branch, Scope, Term, lexer, token_spans

_LONGEST_JOINED = 80
# A backslash and line break with space on at least one side, so not in the middle of a word.
_CONTINUATION = re.compile(rf"[ \t]*{lexer.SPLICE}[ \t]+|[ \t]+{lexer.SPLICE}")
_TOP = ""
"""Stands for the operator around a term that has none."""


class Layout:
    """Writes terms that come from one branch's condition."""

    def __init__(self, scope: Scope, branch: Branch) -> None:
        self._body = scope.source.body(branch.directive)
        self._tokens = scope.tokens(branch)
        self._token_spans = token_spans(self._body)
        # The tokens of an `#ifdef` are made up, so they can't be copied from the file.
        self._is_expression = not branch.directive.keyword.endswith("def")

    def text(self, term: Term) -> str:
        """Write a term as a whole condition. It goes on one line if it is short enough."""
        text = self._render(_without_brackets(term), _TOP)
        joined = _CONTINUATION.sub(" ", text)
        if len(joined) <= _LONGEST_JOINED:
            return joined
        return text

    def quote(self, term: Term) -> str:
        """Write a term on one line, for a message."""
        text = lexer.readable(lexer.unsplice(self.text(term)))
        return " ".join(text.split())

    def _render(self, term: Term, parent: str) -> str:
        """Write a term that is an operand of the operator `parent`."""
        if not term.changed and term.node and self._is_expression:
            return self._body[self._start_of(term.node.start) : self._end_of(term.node.end - 1)]
        if term.atom:
            return f"defined({term.atom.tested})"  # the only kind of atom that a fix writes
        if term.op == "!":
            return self._negation(term, parent)
        if term.op == "()":
            return self._brackets(term, parent)
        return self._operands(term, parent)

    def _negation(self, term: Term, parent: str) -> str:
        (operand,) = term.args
        inner = _without_brackets(operand)
        if inner.op == "!":  # two negations cancel
            return self._render(inner.args[0], parent)
        return "!" + self._render(operand, "!")

    def _brackets(self, term: Term, parent: str) -> str:
        inner = _without_brackets(term)
        is_defined_test = inner.atom is not None and bool(inner.atom.tested)
        if parent == _TOP or is_defined_test or inner.op in ("!", parent):
            return self._render(inner, parent)
        return f"({self._render(inner, _TOP)})"

    def _operands(self, term: Term, parent: str) -> str:
        """Write an `&&` or an `||`."""
        first, *others = term.args
        text = self._render(first, term.op)
        for operand in others:
            text += self._operator_before(operand, term.op) + self._render(operand, term.op)
        is_new = not term.node or term.node.op != term.op
        if parent == "!" or (is_new and parent not in (_TOP, term.op)):
            return f"({text})"
        return text

    def _operator_before(self, operand: Term, operator: str) -> str:
        """Copy the operator that stood before an operand, with the space around it. Failing that, write one."""
        index = operand.node.start if operand.node else 0
        if index > 1 and self._tokens[index - 1] == operator:
            return self._body[self._end_of(index - 2) : self._start_of(index)]
        return f" {operator} "

    def _start_of(self, token_index: int) -> int:
        return self._token_spans[token_index][0]

    def _end_of(self, token_index: int) -> int:
        return self._token_spans[token_index][1]


def _without_brackets(term: Term) -> Term:
    while term.op == "()":
        (term,) = term.args
    return term
