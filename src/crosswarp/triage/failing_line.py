"""Quotes the line of source that an error names, with the guards around it.

#if CUDA_VERSION >= 12000
#else
old_call();         for an error on this line, the guards are `#if CUDA_VERSION >= 12000` and `#else`
#endif
"""

from contextlib import suppress

from crosswarp.errors import BadInput
from crosswarp.preprocessor import Source
from crosswarp.triage.model import FailingLine

_MOST_CHARACTERS = 500


def quote_line(path: str, line: int, content: bytes) -> FailingLine | None:
    """Quote a line, counted from 1, of the file that has this content. None if it has no such line."""
    lines = content.splitlines()
    if not 1 <= line <= len(lines):
        return None
    text = lines[line - 1].decode("utf-8-sig", errors="replace")[:_MOST_CHARACTERS]  # -sig drops a byte order mark
    if path.endswith(".py"):  # Python has no preprocessor guards
        return FailingLine(path=path, line=line, text=text)
    return FailingLine(path=path, line=line, text=text, guards=_guards_around(content, line))


def _guards_around(content: bytes, line: int) -> tuple[str, ...]:
    """Quote the directives that lead to a line, outermost first."""
    guards: list[str] = []
    with suppress(BadInput):  # an unmatched #if may be the error that is being reported
        source = Source(content)
        branch = source.branch_at(source.line_starts[line - 1])
        # Walk outwards through the nested #if blocks. The header's include guard says nothing, so stop there.
        while branch and branch is not source.include_guard:
            # An #else means nothing by itself, so the #if and each #elif before it are quoted too.
            leading_here = branch.chain.branches[: branch.index + 1]
            guards = [source.quote(each.directive) for each in leading_here] + guards
            branch = branch.chain.parent
    return tuple(guards)
