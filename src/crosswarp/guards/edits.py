"""Turns new conditions into changes of bytes: whole branches go, and what is left of the chain stays well formed."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from crosswarp.preprocessor import expression, lexer
from crosswarp.preprocessor.lexer import Directive
from crosswarp.preprocessor.source import Branch, Chain, Source

_FILLER = frozenset(("if", "ifdef", "ifndef", "elif", "else", "endif", "end", "defined", "not", "and", "or"))


class Splice(NamedTuple):
    start: int
    end: int
    text: str = ""


def apply(data: bytes, splices: Iterable[Splice]) -> bytes:
    """A splice within an earlier one is moot."""
    parts, at = [], 0
    for start, end, text in sorted(splices, key=lambda splice: (splice.start, -splice.end)):
        if start >= at:
            parts += [data[at:start], text.encode("latin-1")]
            at = end
    return b"".join([*parts, data[at:]])


def rewrite(source: Source, chain: Chain, conditions: Mapping[Branch, bool | str]) -> list[Splice]:
    """`conditions` gives some branches a constant, or new text."""
    splices = []
    survivors: list[Branch] = []
    final = None
    for branch in chain.branches:
        condition = True if branch.is_else else conditions.get(branch)
        if final or condition is False:
            splices.append(Splice(branch.directive.start, branch.closer.start))
        elif condition is True:
            final = branch
        else:
            survivors.append(branch)
            splices += _retest(source, branch, condition, is_first=len(survivors) == 1)
    if not survivors:
        spent = [final.directive, chain.endif] if final else [chain.endif]
        return splices + [Splice(directive.start, directive.end) for directive in spent]

    old = {word for branch in chain.branches if not branch.is_else for word in _words(_test(source, branch))}
    new = [str(conditions.get(branch) or _test(source, branch)) for branch in survivors]
    gone = old - {word for test in new for word in _words(test)}
    if final and not final.is_else:
        splices.append(Splice(_keyword_start(final.directive), _test_span(source, final)[1], "else"))
    for directive in (final.directive, chain.endif) if final and final.is_else else (chain.endif,):
        splices += _recomment(source, directive, old, gone, new[0])
    return splices


def _keyword_start(directive: Directive) -> int:
    return directive.body - len(directive.keyword)


def _test_span(source: Source, branch: Branch) -> tuple[int, int]:
    spans = expression.spans(source.body(branch.directive)) or [(0, 0)]
    return branch.directive.body + spans[0][0], branch.directive.body + spans[-1][1]


def _test(source: Source, branch: Branch) -> str:
    text, keyword = source.text[slice(*_test_span(source, branch))], branch.directive.keyword
    return f"{'!' * keyword.endswith('ndef')}defined({text})" if keyword.endswith("def") else text


def _retest(source: Source, branch: Branch, condition: str | None, is_first: bool) -> list[Splice]:
    directive, splices = branch.directive, []
    if is_first and branch.index:
        splices.append(Splice(_keyword_start(directive), _keyword_start(directive) + len("el")))
    if condition:
        start, end = _test_span(source, branch)
        if b"\n" not in source.data:  # the lexer's text has one for each lone carriage return
            condition = condition.replace("\n", "\r")
        splices.append(Splice(start, end, " " * (start == directive.body) + condition))
    return splices


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text)) - _FILLER


def _recomment(source: Source, directive: Directive, old: set[str], gone: set[str], test: str) -> list[Splice]:
    """A comment that only repeats a test that is gone gives way to the new one. Prose stays."""
    comment = re.fullmatch(r"\s*(?://\s*(.*?)|/\*\s*(.*?)\s*\*/)\s*", source.body(directive), re.DOTALL)
    if not comment or not comment.lastindex:
        return []
    words = _words(comment[comment.lastindex])
    if not words & gone or not {word for word in words if not word.isdigit()} <= old:
        return []
    start, end = (directive.body + at for at in comment.span(comment.lastindex))
    plain = re.sub(lexer.COMMENT, " ", lexer.unsplice(test))
    return [Splice(start, end, " ".join(plain.split()).replace("*/", "* /"))]
