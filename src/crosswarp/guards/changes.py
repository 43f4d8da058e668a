"""Finds the configurations that compile different tokens after an edit. It knows nothing of how the edit was made.

The lines that both versions share are paired. A line is a change wherever only one version compiles it.

Macros that we can't resolve are unknowns, and the two versions share them. That is sound because two builds agree up to
their first difference, and so do their macros.
"""

from typing import NamedTuple

from crosswarp.guards.evidence.gathering import BuildEvidence
from crosswarp.guards.lines import CodeLine, code_lines, pair_code
from crosswarp.preprocessor import NEVER, Bdd, Branch, Project, Scope, Source, Truth, may


class TokenChange(NamedTuple):
    """A line at which some builds may compile something else than before."""

    line: int
    """In the new file. For lines that are gone, where they were."""
    configurations: int
    """The supported and downstream ones that may."""


def compare(project: Project, path: str, before: Source, after: Source, *, cautious: bool = False) -> list[TokenChange]:
    """List the changes between two versions of a file. Raises BadInput if one can't be evaluated.

    `cautious` also counts indentation, unsupported variants, and compilers that the file's name and includes rule out.
    """
    project = project.doubting(project.once(BuildEvidence).doubts(path))
    concerned = project.space.required
    if cautious:
        concerned |= project.space.built
    old_lines = _compiled_lines(Scope(project, path, before), concerned, cautious=cautious)
    new_lines = _compiled_lines(Scope(project, path, after), concerned, cautious=cautious)
    pairs = pair_code(old_lines, new_lines)

    # Only the directives that both versions have may change an unknown, so that both number their unknowns alike.
    old_shared = set()
    new_shared = set()
    for pair in pairs:
        if pair.old is not None and pair.new is not None:
            old_shared.add(old_lines[pair.old].start)
            new_shared.add(new_lines[pair.new].start)
    bdd = Bdd()
    old_scope = Scope(project, path, before, bdd)
    new_scope = Scope(project, path, after, bdd)
    old_scope.macro_state.count_only(old_shared)
    new_scope.macro_state.count_only(new_shared)

    changed: dict[int, int] = {}
    next_line = 1
    for pair in pairs:
        was_compiled: Truth = NEVER
        is_compiled: Truth = NEVER
        line = next_line
        if pair.old is not None:
            was_compiled = _where_compiled(old_scope, old_lines[pair.old], cautious=cautious)
        if pair.new is not None:
            is_compiled = _where_compiled(new_scope, new_lines[pair.new], cautious=cautious)
            line = after.line_at(new_lines[pair.new].start)
            next_line = min(line + 1, len(after.line_starts))
        if was_compiled == is_compiled:
            continue
        differing = may(was_compiled ^ is_compiled) & concerned
        if differing:
            changed[line] = changed.get(line, 0) | differing
    bdd.close()
    return [TokenChange(line, changed[line]) for line in sorted(changed)]


def _compiled_lines(scope: Scope, concerned: int, *, cautious: bool) -> list[CodeLine]:
    """List the lines that one of these configurations may compile. The others could only mislead the pairing."""
    if not cautious:
        concerned &= scope.passes
    is_live: dict[Branch | None, bool] = {}
    lines = []
    for line in code_lines(scope, keep_indentation=cautious):
        if line.branch not in is_live:
            is_live[line.branch] = bool(may(scope.taken(line.branch)) & concerned)
        if is_live[line.branch]:
            lines.append(line)
    scope.bdd.close()
    return lines


def _where_compiled(scope: Scope, line: CodeLine, *, cautious: bool) -> Truth:
    taken = scope.taken(line.branch)
    if cautious:
        return taken
    return taken & scope.viable_at(line.start)
