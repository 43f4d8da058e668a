"""Tells which variants an edit to a source file may affect, so that `--since` can skip building the others.

An edit under `#ifdef __HIPCC__` affects the ROCm variants, but no CUDA variant. When in doubt, a variant counts as
affected. That includes an edit that changes no compiled token but may still break a build, such as adding `/*` inside a
comment, which is an error under -Werror.
"""

import re
from typing import NamedTuple

from crosswarp.errors import BadInput
from crosswarp.guards.changes import compare
from crosswarp.guards.lines import code_lines, pair_code, pair_lines
from crosswarp.preprocessor import Project, Scope, Source, bounded, lexer, may
from crosswarp.sources import files

# Text that matters even in a comment or a skipped branch, under -Werror or hipify.
_RISKY_TEXT = re.compile(
    r"""
    [^\t\r -~]                  # a character that is not plain ASCII
    | <<< | >>>                 # hipify rewrites kernel launches wherever they are
    | \?\?                      # a trigraph, such as ??/
    | \\[ \t]+\r?$              # space after a continuation's backslash
    | //.*\\\r?$                # a `//` comment that continues on the next line
    | (?i:fall.{0,2}thr)        # "fall through" or FALLTHRU, a comment that silences -Wimplicit-fallthrough
    """,
    re.VERBOSE,
)
# `// a`, `/* a */`, `"a"` or `'a'`, if it ends on the same line.
_COMMENT_OR_LITERAL = re.compile(r"""//.*|/\*.*?\*/|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")


class EditImpact(NamedTuple):
    """What an edit to one file means for the matrix."""

    variants: tuple[str, ...]
    """The variants that may compile different tokens, in any pass."""
    uncompiled: tuple[int, ...]
    """The numbers of the new or changed lines that no variant compiles."""


def impact(project: Project, path: str, old: bytes, new: bytes) -> EditImpact:
    """Judge an edit to one file. `project` is the tree after the edit."""
    variants = project.space.variants
    try:
        with bounded():
            before = Scope(project, path, Source(files.as_text(old)))
            after = Scope(project, path, Source(files.as_text(new)))
            affected_mask = _affected_without_new_tokens(before, after)
            for change in compare(project, path, before.source, after.source, cautious=True):
                affected_mask |= change.configurations
            uncompiled = _uncompiled_new_lines(before, after)
    except BadInput:  # a version can't be analysed, so every variant counts as affected
        return EditImpact(tuple(variants), ())
    names = [name for name, mask in variants.items() if mask & affected_mask]
    return EditImpact(tuple(names), tuple(uncompiled))


def _uncompiled_new_lines(before: Scope, after: Scope) -> list[int]:
    """List the numbers of the added or changed lines that no variant compiles."""
    old_lines = code_lines(before, keep_indentation=True)
    new_lines = code_lines(after, keep_indentation=True)
    numbers = []
    for pair in pair_code(old_lines, new_lines):
        if pair.old is None and pair.new is not None:  # only the new version has the line
            line = new_lines[pair.new]
            compiling_variants = may(after.taken(line.branch)) & after.project.space.built
            if not compiling_variants:
                numbers.append(after.source.line_at(line.start))
    return numbers


def _affected_without_new_tokens(before: Scope, after: Scope) -> int:
    """Find the configurations in which the edit may break or fix a build without changing any compiled token."""
    old = before.source
    new = after.source
    if (
        any(_is_risky(line) for line in _edited_lines(old, new))
        or _count_stray_tokens(old) != _count_stray_tokens(new)
        or _count_nested_comments(old) != _count_nested_comments(new)
    ):
        return after.project.space.everything
    # Adding an invalid condition breaks the builds that evaluate it, and removing one fixes them.
    return _reaching_bad_condition(after, other=old) | _reaching_bad_condition(before, other=new)


def _edited_lines(old: Source, new: Source) -> list[str]:
    """List the lines, as written, that only one of the versions has."""
    old_lines = old.text.split("\n")
    new_lines = new.text.split("\n")
    edited = []
    for pair in pair_lines(old_lines, new_lines):
        if pair.old is not None and pair.new is None:
            edited.append(old_lines[pair.old])
        elif pair.old is None and pair.new is not None:
            edited.append(new_lines[pair.new])
    return edited


def _is_risky(line: str) -> bool:
    """Tell whether a line may cause a warning or an error even in a comment or a skipped branch."""
    code = _COMMENT_OR_LITERAL.sub("", line)
    has_unclosed_quote = "'" in code or '"' in code
    return has_unclosed_quote or bool(_RISKY_TEXT.search(line))


def _count_stray_tokens(source: Source) -> int:
    """Count the `#else` and `#endif` lines with extra tokens, such as `#endif FOO`, which compilers warn about."""
    closers = [directive for directive in source.directives if directive.keyword in ("else", "endif")]
    return sum(not source.is_blank(directive.body, directive.stop) for directive in closers)


def _count_nested_comments(source: Source) -> int:
    """Count each `/*` inside a comment, which compilers warn about."""
    count = 0
    for kind, start, end in lexer.pieces(source.text, 0, len(source.text)):
        if kind == "comment":
            count += source.text.count("/*", start + len("/*"), end)
    return count


def _reaching_bad_condition(scope: Scope, other: Source) -> int:
    """Find the configurations that evaluate a possibly invalid condition which the `other` version doesn't have."""
    other_directives = {(directive.keyword, other.body(directive)) for directive in other.directives}
    configurations = 0
    for chain in scope.source.chains:
        for branch in chain.branches:
            if (branch.directive.keyword, scope.source.body(branch.directive)) in other_directives:
                continue
            if any(atom.may_be_invalid for atom in scope.condition(branch).atoms()):
                configurations |= may(scope.reaches_condition(branch))
    return configurations
