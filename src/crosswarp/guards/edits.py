"""Turns new conditions into changes of bytes: whole branches go, and what is left of the chain stays well formed.

If `OLD` is false and `NEW` is true:

    #if OLD             #if A
    a()                 b()
    #elif A             #else
    b()          ->     c()
    #elif NEW           #endif
    c()
    #else
    d()
    #endif
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from crosswarp.preprocessor import Branch, Chain, Directive, Source, lexer, token_spans

# Words that a comment such as `// end if not defined(A)` has besides those of the test that it repeats.
_FILLER = frozenset(("if", "ifdef", "ifndef", "elif", "else", "endif", "end", "defined", "not", "and", "or"))
# One comment and nothing else. It captures the comment's text.
_LONE_COMMENT = re.compile(r"\s*(?://\s*(.*?)|/\*\s*(.*?)\s*\*/)\s*", re.DOTALL)


class Splice(NamedTuple):
    """Replaces the bytes from `start` up to `end` with `text`."""

    start: int
    end: int
    text: str = ""


def apply(data: bytes, splices: Iterable[Splice]) -> bytes:
    """Make the splices in a file's bytes."""
    parts = []
    done = 0
    for splice in outermost(splices):
        parts.append(data[done : splice.start])
        parts.append(splice.text.encode("latin-1"))
        done = splice.end
    parts.append(data[done:])
    return b"".join(parts)


def outermost(splices: Iterable[Splice]) -> Iterator[Splice]:
    """Yield the splices in the file's order, without those that lie inside another."""
    done = 0
    for splice in sorted(splices, key=lambda splice: (splice.start, -splice.end)):
        if splice.start >= done:
            yield splice
            done = splice.end


def rewrite(source: Source, chain: Chain, conditions: Mapping[Branch, bool | str]) -> list[Splice]:
    """List the splices that give some branches of a chain a constant or a new text as their condition."""
    splices = []
    tests: list[str] = []  # of the branches that still have one
    final = None  # the branch that is taken when those are all false
    for branch in chain.branches:
        condition = True if branch.is_else else conditions.get(branch)
        if final or condition is False:
            splices.append(Splice(branch.directive.start, branch.closer.start))
        elif condition is True:
            final = branch
        else:
            if not tests and branch.index > 0:
                splices.append(_elif_to_if(branch.directive))
            if condition:
                splices.append(_replace_test(source, branch, condition))
            tests.append(condition or _test(source, branch))

    if not tests:
        if final:
            splices.append(Splice(final.directive.start, final.directive.end))
        splices.append(Splice(chain.endif.start, chain.endif.end))
        return splices

    if final and final.is_else:
        splices += _update_comment(source, chain, final.directive, tests)
    elif final:
        _, test_end = _test_span(source, final)
        splices.append(Splice(_keyword_start(final.directive), test_end, "else"))
    splices += _update_comment(source, chain, chain.endif, tests)
    return splices


def _keyword_start(directive: Directive) -> int:
    return directive.body - len(directive.keyword)


def _elif_to_if(directive: Directive) -> Splice:
    start = _keyword_start(directive)
    return Splice(start, start + len("el"))


def _test_span(source: Source, branch: Branch) -> tuple[int, int]:
    """Find where a branch's test starts and ends, without the spaces and comments around it."""
    body = branch.directive.body
    tokens_at = token_spans(source.body(branch.directive))
    if not tokens_at:
        return body, body
    start, _ = tokens_at[0]
    _, end = tokens_at[-1]
    return body + start, body + end


def _test(source: Source, branch: Branch) -> str:
    """Give a branch's test as an `#if` would spell it."""
    start, end = _test_span(source, branch)
    text = source.text[start:end]
    if branch.directive.keyword.endswith("ndef"):
        return f"!defined({text})"
    if branch.directive.keyword.endswith("def"):
        return f"defined({text})"
    return text


def _replace_test(source: Source, branch: Branch, condition: str) -> Splice:
    start, end = _test_span(source, branch)
    if b"\n" not in source.data:
        # The file's lines end in lone carriage returns, which the lexer turned into newlines.
        condition = condition.replace("\n", "\r")
    if start == branch.directive.body:  # as in `#if(A)`
        condition = f" {condition}"
    return Splice(start, end, condition)


def _update_comment(source: Source, chain: Chain, directive: Directive, new_tests: list[str]) -> list[Splice]:
    """Put the new test in an `#else` or `#endif` comment that only repeats a test that is gone. Prose stays."""
    comment = _LONE_COMMENT.fullmatch(source.body(directive))
    if not comment or not comment.lastindex:
        return []
    old_tests = [_test(source, branch) for branch in chain.branches if not branch.is_else]
    old_words = _words(" ".join(old_tests))
    removed_words = old_words - _words(" ".join(new_tests))
    comment_words = _words(comment[comment.lastindex])
    is_prose = any(not word.isdigit() for word in comment_words - old_words)
    if is_prose or comment_words.isdisjoint(removed_words):
        return []

    without_comments = re.sub(lexer.COMMENT, " ", lexer.unsplice(new_tests[0]))
    text = " ".join(without_comments.split()).replace("*/", "* /")
    start, end = comment.span(comment.lastindex)
    return [Splice(directive.body + start, directive.body + end, text)]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text)) - _FILLER
