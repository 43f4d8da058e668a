"""Finds the configurations that compile different tokens after an edit. It knows nothing of how the edit was made.

`--fix` uses this to prove that its edit changes nothing, and `--since` to tell which builds a user's edit affects.

The lines of code that both versions share are paired. A line is a change in each configuration where only one version
compiles it. If `#if CUDA_VERSION >= 12000` becomes `#if CUDA_VERSION >= 12010`, the lines under it are a change for
CUDA 12.0 and for no other version.

Macros that we can't resolve are *unknowns* (Boolean variables, see preprocessor/bdd.py), and both versions use the same
variables. That is sound: up to the first line that differs, both versions compile the same text and so have the same
macros.
"""

from typing import NamedTuple

from crosswarp.guards.evidence.gathering import BuildEvidence
from crosswarp.guards.lines import CodeLine, code_lines, pair_code
from crosswarp.preprocessor import NEVER, Bdd, Branch, Project, Scope, Source, Truth, may


class TokenChange(NamedTuple):
    """A line at which some builds may compile something else than before."""

    line: int
    """The line number in the new file. For deleted lines, the number of the line that follows the last kept one."""
    configurations: int
    """The mask of the configurations that may compile something else."""


def compare(project: Project, path: str, before: Source, after: Source) -> list[TokenChange]:
    """List the changes between two versions of a file. Raises BadInput if one can't be evaluated.

    Only tokens count, and only in the supported and downstream configurations that can compile the file.
    """
    # Allow for all evidence that this file is built differently from what the matrix says.
    project = project.doubting(project.cached(BuildEvidence).doubts(path))
    return _compare(project, path, before, after, project.space.required, cautious=False)


def compare_within(project: Project, path: str, before: Source, after: Source, mask: int) -> list[TokenChange]:
    """List the changes in configurations that are known to compile the file, to decide whether to skip a build.

    Changes of indentation count too, since compilers warn of misleading indentation.
    """
    return _compare(project, path, before, after, mask, cautious=True)


def _compare(
    project: Project, path: str, before: Source, after: Source, relevant_mask: int, *, cautious: bool
) -> list[TokenChange]:
    # These two scopes are temporary. They only find the lines to pair, which the scopes below depend on.
    old_lines = _compiled_lines(Scope(project, path, before), relevant_mask, cautious=cautious)
    new_lines = _compiled_lines(Scope(project, path, after), relevant_mask, cautious=cautious)
    pairs = pair_code(old_lines, new_lines)

    # An unknown is identified by how many directives precede it. Count only the directives that both versions have,
    # so that the same macro at the same place is the same unknown in both.
    old_shared_offsets = set()
    new_shared_offsets = set()
    for pair in pairs:
        if pair.old is not None and pair.new is not None:
            old_shared_offsets.add(old_lines[pair.old].start)
            new_shared_offsets.add(new_lines[pair.new].start)
    bdd = Bdd()  # the owner of the unknowns, which both versions share
    old_scope = Scope(project, path, before, bdd)
    new_scope = Scope(project, path, after, bdd)
    old_scope.macro_state.count_only(old_shared_offsets)
    new_scope.macro_state.count_only(new_shared_offsets)

    changed_mask_by_line: dict[int, int] = {}
    next_line = 1  # where to report a deleted line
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
        differing = may(was_compiled ^ is_compiled) & relevant_mask
        if differing:
            changed_mask_by_line[line] = changed_mask_by_line.get(line, 0) | differing
    bdd.close()
    return [TokenChange(line, changed_mask_by_line[line]) for line in sorted(changed_mask_by_line)]


def _compiled_lines(scope: Scope, relevant_mask: int, *, cautious: bool) -> list[CodeLine]:
    """List the lines that one of these configurations may compile.

    Dead lines are left out, because a deleted dead line could otherwise be paired with an equal live line, and both
    would look changed.
    """
    if not cautious:
        relevant_mask &= scope.passes
    is_live: dict[Branch | None, bool] = {}
    lines = []
    for line in code_lines(scope, keep_indentation=cautious):
        if line.branch not in is_live:
            is_live[line.branch] = bool(may(scope.taken(line.branch)) & relevant_mask)
        if is_live[line.branch]:
            lines.append(line)
    scope.bdd.close()  # frees memory; the scope is not used again
    return lines


def _where_compiled(scope: Scope, line: CodeLine, *, cautious: bool) -> Truth:
    """Tell where a line's `#if`s hold. Unless `cautious`, leave out the builds that can't compile the file that far."""
    taken = scope.taken(line.branch)
    if cautious:
        return taken
    return taken & scope.compilable_up_to(line.start)
