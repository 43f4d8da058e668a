"""Which configurations compile different tokens after an edit. It knows nothing of how the edit was made.

Lines that both versions share are paired. Two builds agree up to their first difference, and so do their macros, which
lets the pair share its unknowns: a line counts where it is compiled on one side only, for any value of them.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from crosswarp.errors import BadInput
from crosswarp.guards.evidence.gathering import BuildEvidence
from crosswarp.preprocessor import lexer
from crosswarp.preprocessor.bdd import Logic, Truth, may
from crosswarp.preprocessor.configurations import union
from crosswarp.preprocessor.project import Project, bounded
from crosswarp.preprocessor.scope import Scope
from crosswarp.preprocessor.source import CONDITIONAL, Branch, Source
from crosswarp.sources import files

_MOST_PAIRS = 25_000_000
# Text that can break a build from a comment or a skipped branch, under -Werror or hipify, or silence a warning.
_TRAP = re.compile(r"[^\t\r -~]|<<<|>>>|\?\?|\\[ \t]+\r?$|//.*\\\r?$|(?i:fall.{0,2}thr)")


class CodeLine(NamedTuple):
    """A logical line without its comments."""

    text: str
    start: int
    branch: Branch | None


class TokenChange(NamedTuple):
    line: int
    """In the new file. For lines that are gone, where they were."""
    configurations: int
    """The supported and downstream ones that may compile something else here."""


class EditImpact(NamedTuple):
    variants: tuple[str, ...]
    """The matrix's variants that may compile different tokens, in any pass."""
    uncompiled: tuple[int, ...]
    """New or changed lines that no variant compiles."""


def impact(project: Project, path: str, old: bytes, new: bytes) -> EditImpact:
    """For choosing what to build: when in doubt, a variant is affected. `project` is the tree after the edit."""
    space = project.space
    try:
        with bounded():
            before, after = Source(files.as_text(old)), Source(files.as_text(new))
            changes = compare(project, path, before, after, cautious=True)
            scope = Scope(project, path, after)
            affected = union(change.configurations for change in changes) | _hazards(scope, before)
            written = _written(_lines(scope, True), _lines(Scope(project, path, before), True))
            unseen = [line for line in written if not may(scope.taken(line.branch)) & space.built]
    except BadInput:
        return EditImpact(tuple(space.variants), ())
    names = tuple(name for name, mask in space.variants.items() if mask & affected)
    return EditImpact(names, tuple(after.line_at(line.start) for line in unseen))


def compare(project: Project, path: str, before: Source, after: Source, *, cautious: bool = False) -> list[TokenChange]:
    """`cautious` also counts indentation, and compilers that the file's name and includes rule out. Raises BadInput."""
    project = project.doubting(project.once(BuildEvidence).doubts(path))
    required = _concerned(project, cautious)
    sides = [Scope(project, path, source) for source in (before, after)]
    every = [_lines(scope, cautious) for scope in sides]
    # Lines that nothing compiles would only tempt the pairing.
    old, new = (_compiled(scope, lines, cautious) for scope, lines in zip(sides, every, strict=True))
    pairs = list(_pair([line.text for line in old], [line.text for line in new]))

    for scope in sides:
        scope.logic.close()

    logic = Logic()
    was, now = (Scope(project, path, source, logic) for source in (before, after))
    was.meanings.count_only({old[i].start for i, j in pairs if i is not None and j is not None})
    now.meanings.count_only({new[j].start for i, j in pairs if i is not None and j is not None})
    found: dict[int, int] = {}
    place = 1
    for i, j in pairs:
        in_old = 0 if i is None else _where(was, old[i], cautious)
        in_new = 0 if j is None else _where(now, new[j], cautious)
        line = place if j is None else after.line_at(new[j].start)
        if in_old != in_new and (differing := may(in_old ^ in_new) & required):
            found[line] = found.get(line, 0) | differing
        place = place if j is None else min(line + 1, len(after.line_starts))
    logic.close()
    return [TokenChange(*item) for item in sorted(found.items())]


def _concerned(project: Project, cautious: bool) -> int:
    return project.space.required | (project.space.built if cautious else 0)


def _where(scope: Scope, line: CodeLine, cautious: bool) -> Truth:
    taken = scope.taken(line.branch)
    return taken if cautious else taken & scope.viable_at(line.start)


def _compiled(scope: Scope, lines: list[CodeLine], cautious: bool) -> list[CodeLine]:
    required = _concerned(scope.project, cautious) & (-1 if cautious else scope.passes)
    live = {branch: may(scope.taken(branch)) & required for branch in dict.fromkeys(line.branch for line in lines)}
    return [line for line in lines if live[line.branch]]


def _lines(scope: Scope, indented: bool) -> list[CodeLine]:
    source, text = scope.source, scope.source.text
    guard = source.include_guard
    guarding = (guard.directive, guard.closer) if guard and scope.is_include_guard(guard) else ()
    skipped = {d.start for d in source.directives if d.keyword in CONDITIONAL and d not in guarding}
    found, parts = [], []
    start = at = lexer.text_start(text)
    for kind, begin, end in (*lexer.pieces(text, at, len(text)), ("break", len(text), len(text))):
        parts.append(re.sub(r"[ \t\r\f\v]+", " ", text[at:begin]) + " " * (kind == "comment"))
        at = end
        if kind == "literal":
            parts.append(text[begin:end])
        elif kind == "break":
            if (code := "".join(parts).strip(" ")) and start not in skipped:
                indent = re.compile(r"[ \t]*").match(text, start) if indented else None
                found.append(CodeLine(indent[0] + code if indent else code, start, source.branch_at(start)))
            start, parts = end, []
    return found


def _pair(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int | None, int | None]]:
    """Indexes of equal lines, in order, with None beside a line that only one side has."""
    shortest = min(len(old), len(new))
    head = next((i for i in range(shortest) if old[i] != new[i]), shortest)
    tail = next((i for i in range(shortest - head) if old[-1 - i] != new[-1 - i]), shortest - head)
    left, right = old[head : len(old) - tail], new[head : len(new) - tail]
    blocks = [(0, 0, head)]
    if 0 < len(left) * len(right) <= _MOST_PAIRS:
        from difflib import SequenceMatcher

        blocks += [(head + a, head + b, n) for a, b, n in SequenceMatcher(None, left, right).get_matching_blocks()]
    i = j = 0
    for a, b, size in (*blocks, (len(old) - tail, len(new) - tail, tail)):
        yield from ((gone, None) for gone in range(i, a))
        yield from ((None, added) for added in range(j, b))
        yield from zip(range(a, a + size), range(b, b + size), strict=True)
        i, j = a + size, b + size


def _written(new: list[CodeLine], old: list[CodeLine]) -> list[CodeLine]:
    pairs = _pair([line.text for line in old], [line.text for line in new])
    return [new[j] for i, j in pairs if i is None and j is not None]


def _hazards(scope: Scope, before: Source) -> int:
    """Where the edit may break or mend a build with no change of tokens."""
    after, everywhere = scope.source, scope.project.space.everything
    sides = [source.text.split("\n") for source in (before, after)]
    for i, j in _pair(*sides):
        if (i is None or j is None) and _is_trap(sides[0][i] if i is not None else sides[1][j or 0]):
            return everywhere
    if len({(_stray_tokens(source), _nested_comments(source)) for source in (before, after)}) > 1:
        return everywhere
    found = 0
    for one, other in ((scope, before), (Scope(scope.project, scope.path, before), after)):
        known = {(directive.keyword, other.body(directive)) for directive in other.directives}
        for branch in (branch for chain in one.source.chains for branch in chain.branches):
            is_new = (branch.directive.keyword, one.source.body(branch.directive)) not in known
            if is_new and any(atom.precedence < 0 or atom.calls_unknown for atom in one.condition(branch).atoms()):
                found |= may(one.tested(branch))
    return found


def _is_trap(line: str) -> bool:
    code = re.sub(r"""//.*|/\*.*?\*/|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""", "", line)
    return bool(_TRAP.search(line)) or "'" in code or '"' in code


def _stray_tokens(source: Source) -> int:
    return sum(not source.is_blank(d.body, d.stop) for d in source.directives if d.keyword in ("else", "endif"))


def _nested_comments(source: Source) -> int:
    found = lexer.pieces(source.text, 0, len(source.text))
    return sum(source.text.count("/*", start + 2, end) for kind, start, end in found if kind == "comment")
