"""Tells whether an edit to a file can affect a variant's build. `plan`, `run` and `guards` all ask here for `--since`.

The build's record decides. An edit can't affect a build that never opened the file. If only compilers did, an edit
can't affect the build if every recorded pass sees the same tokens: an edit under `#ifdef __HIPCC__` spares CUDA.

When in doubt, a variant counts as affected. That includes an edit that changes no compiled token but may still break a
build, such as adding `/*` inside a comment, which is an error under -Werror.
"""

import re
from collections.abc import Callable, Sequence
from functools import cached_property, partial

from crosswarp.errors import BadInput
from crosswarp.git.calls import git
from crosswarp.git.changes import Change
from crosswarp.guards.changes import compare_within
from crosswarp.guards.lines import code_lines, pair_code, pair_lines
from crosswarp.guards.reach import EditReach
from crosswarp.guards.untested import where_built
from crosswarp.matrix.model import Matrix, Variant
from crosswarp.preprocessor import Project, Scope, Source, bounded, lexer, may
from crosswarp.records.builds import RecordedBuild, RecordedBuilds
from crosswarp.records.holding import StoredRecords
from crosswarp.records.model import BuildRecord
from crosswarp.records.views import RecordedView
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
# The flags under which a condition may break a build, whatever its answer, as by naming an undefined macro.
_CONDITION_WARNING = re.compile(r"-W(?:error=)?(?:undef|everything|unused-macros)\b")
# `// a`, `/* a */`, `"a"` or `'a'`, if it ends on the same line.
_COMMENT_OR_LITERAL = re.compile(r"""//.*|/\*.*?\*/|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")


class EditJudge:
    """Holds what is needed to judge the changes from a commit to the working tree, for all variants."""

    def __init__(
        self, matrix: Matrix, changes: Sequence[Change], is_current: Callable[[Variant, BuildRecord], bool]
    ) -> None:
        """`is_current` tells whether a record was made in the environment that the variant would get now."""
        self._is_current = is_current
        self._project = Project(matrix)
        self._stored = StoredRecords(matrix.root)
        self._old_bytes = {change.path: partial(self._read_old, change) for change in changes if change.old_blob}
        self._edits: dict[Change, FileEdit] = {}
        self._builds: dict[str, RecordedBuild | None] = {}

    def edit(self, change: Change) -> "FileEdit":
        if change not in self._edits:
            self._edits[change] = FileEdit(self._project, change.path, self._read_old(change))
        return self._edits[change]

    def build(self, variant: Variant) -> RecordedBuild | None:
        """Give a variant's recorded build, if it has a record that holds exactly."""
        if variant.name not in self._builds:
            record = self._stored.holding_exactly(variant, self._old_bytes, partial(self._is_unseen, variant))
            self._builds[variant.name] = None
            if record and self._is_current(variant, record):
                self._builds[variant.name] = RecordedBuild(self._project, variant, record)
        return self._builds[variant.name]

    @property
    def unrecorded_variants(self) -> list[str]:
        """The variants that have a build, and no record of it that holds."""
        recorded = self._project.cached(RecordedBuilds).by_variant
        return [each.name for each in self._project.matrix.variants if each.build and each.name not in recorded]

    def _is_unseen(self, variant: Variant, record: BuildRecord, path: str, old: bytes) -> bool:
        return FileEdit(self._project, path, old).reach(RecordedBuild(self._project, variant, record)) is None

    def _read_old(self, change: Change) -> bytes:
        if not change.old_blob:
            return b""
        return git(self._project.root, "cat-file", "blob", change.old_blob)


class FileEdit:
    """An edit to one file. `project` is the tree after it."""

    def __init__(self, project: Project, path: str, old: bytes) -> None:
        self._project = project
        self._path = path
        self._old = old

    def reach(self, build: RecordedBuild | None) -> EditReach | None:
        """Judge the edit by a build's record, which must hold exactly. Return None if it can't affect the build."""
        if build is None:
            return self._doubted("no record shows what the build does with it")
        if self._path in build.read:
            return self._doubted("the build reads it")
        if not build.compiles_of(self._path):
            return None
        views = build.views(self._path)
        if views is None or not self._path.endswith(files.C_FAMILY):
            return self._doubted("the build compiles it in a way that can't be followed")
        commands = [one_pass.command for compiled in build.compiles_of(self._path) for one_pass in compiled.passes]
        return self._reach_in(views, warns_of_conditions=any(map(_CONDITION_WARNING.search, commands)))

    def likely_reach(self, variant: Variant) -> EditReach | None:
        """Judge the edit by what matrix.yaml says of a variant. That may be wrong, so it never skips a build."""
        if not self._path.endswith(files.C_FAMILY):
            return self._doubted("the build may read it")
        space = self._project.space
        mask = space.variants.get(variant.name, space.everything) & self._project.passes_of(self._path)
        return self._reach_in([RecordedView(self._project, mask)])

    def uncompiled_lines(self) -> list[int]:
        """List the numbers of the added or changed lines that no variant compiles."""
        if not self._path.endswith(files.C_FAMILY):
            return []
        numbers = []
        try:
            with bounded():
                after = self._project.scope(self._path)
                old_lines = code_lines(Scope(self._project, self._path, self._before), keep_indentation=True)
                new_lines = code_lines(after, keep_indentation=True)
                for pair in pair_code(old_lines, new_lines):
                    if pair.old is None and pair.new is not None and not where_built(after, new_lines[pair.new].branch):
                        numbers.append(after.source.line_at(new_lines[pair.new].start))
        except BadInput:
            return []
        return numbers

    @cached_property
    def _before(self) -> Source:
        return Source(files.as_text(self._old))

    def _reach_in(self, views: list[RecordedView], *, warns_of_conditions: bool = False) -> EditReach | None:
        lines: set[int] = set()
        risky_mask = 0
        try:
            with bounded():
                for view, mask in views:
                    after = view.scope(self._path)
                    changes = compare_within(view, self._path, self._before, after.source, mask)
                    lines.update(change.line for change in changes)
                    before = Scope(view, self._path, self._before)
                    risky_mask |= _affected_without_new_tokens(before, after, warns_of_conditions) & mask
        except BadInput:
            return self._doubted("it can't be read as source")
        if lines:
            return EditReach(tuple(sorted(lines)))
        if risky_mask:
            return self._doubted("the new text may break a build even where it is skipped")
        return None

    def _doubted(self, doubt: str) -> EditReach:
        return EditReach((self._first_changed_line,), f"{self._path} was changed, and {doubt}")

    @cached_property
    def _first_changed_line(self) -> int:
        old_lines = self._old.split(b"\n")
        new_lines = self._project.read_or_skip(self._path).split(b"\n")
        for number, (old_line, new_line) in enumerate(zip(old_lines, new_lines, strict=False), 1):
            if old_line != new_line:
                return number
        return min(len(old_lines), len(new_lines))


def _affected_without_new_tokens(before: Scope, after: Scope, warns_of_conditions: bool) -> int:
    """Find the configurations in which the edit may break or fix a build without changing any compiled token."""
    old = before.source
    new = after.source
    if (
        any(_is_risky(line) for line in _edited_lines(old, new))
        or _lines_using_their_number(old) != _lines_using_their_number(new)
        or _count_stray_tokens(old) != _count_stray_tokens(new)
        or _count_nested_comments(old) != _count_nested_comments(new)
    ):
        return after.project.space.everything
    # Adding an invalid condition breaks the builds that evaluate it, and removing one fixes them.
    by_new_text = _reaching_bad_condition(after, old, warns_of_conditions)
    return by_new_text | _reaching_bad_condition(before, new, warns_of_conditions)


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


def _lines_using_their_number(source: Source) -> list[int]:
    """Find the lines that ask for their number, outside macro bodies. In macros it goes into messages."""
    definitions = [directive for directive in source.directives if directive.keyword == "define"]
    numbers = []
    for use in re.finditer(r"__LINE__|__builtin_(?:LINE|COLUMN)|source_location", source.text):
        if not any(directive.start <= use.start() < directive.end for directive in definitions):
            numbers.append(source.line_at(use.start()))
    return numbers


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


def _reaching_bad_condition(scope: Scope, other: Source, any_may_be_bad: bool) -> int:
    """Find the configurations that evaluate a possibly invalid condition which the `other` version doesn't have."""
    other_directives = {(directive.keyword, other.body(directive)) for directive in other.directives}
    configurations = 0
    for chain in scope.source.chains:
        for branch in chain.branches:
            if (branch.directive.keyword, scope.source.body(branch.directive)) in other_directives:
                continue
            if any_may_be_bad or any(atom.may_be_invalid for atom in scope.condition(branch).atoms()):
                configurations |= may(scope.reaches_condition(branch))
    return configurations
