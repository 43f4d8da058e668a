"""Finds the C++ expressions that name a version macro outside `#if`: in code, and in the bodies of macros.

`if (fast && CUDA_VERSION >= 12040)` becomes a formula (see formulas.py): an AND with two leaves. Nothing is known about
`fast`. The comparison is evaluated by our preprocessor, as if it stood in an `#if` on that line.

Only the condition of an `if` or an `if constexpr` can be reported as dead. Any other expression, such as the one in
`bool is_new = CUDA_VERSION >= 12040;`, is only checked for mistakes.

There is no C++ parser here. Regexes search `code.text`, which is the source with its comments and literals replaced by
spaces, so that offsets are the same in both.
"""

import re
from collections.abc import Iterator

from msgspec import Struct

from crosswarp.preprocessor import Scope, code_of, is_defined, lexer, may
from crosswarp.rules import settled
from crosswarp.rules.checked_file import CheckedFile
from crosswarp.rules.formulas import AND, C_SYNTAX, NOT, OR, Formula, PlacedTerm, VersionTest, part_comparison

# Suffixes of version macros: `_VERSION`, `_VER_MAJOR__`, `_ARCH__`. Searching for these is faster than for whole names.
_VERSION_MACRO_END = re.compile(rb"_VER(?:SION|_M)\w*|_ARCH__")
# A line that is a conditional directive or a `//` comment, with the lines that backslashes join to it.
_LINE_WITHOUT_CODE = re.compile(rb"[ \t]*(?:#[ \t]*(?:if|el|endif)|//)(?>[^\n\\]++|\\\r?\n?)*+")

_IF = r"\bif\s*(?:constexpr\s*)?\("
_ASSIGNMENT = r"(?<![<>=!])=(?!=)"  # an `=` that is no part of a comparison
_LOOSER_THAN_OR = rf"[?,]|{_ASSIGNMENT}"  # the operators with lower precedence than `||`
_CONNECTIVES = {OR: r"\|\||\bor\b", AND: r"&&|\band\b"}  # lowest precedence first
# The tokens at which an expression starts or ends, like the `=` and the `?` in `n = CUDA_VERSION > 12000 ? 2 : 1;`.
_BOUNDARY = re.compile(rf"[;{{}},?:#]|{_ASSIGNMENT}|\breturn\b")
_BRACKET = re.compile("[()]")
# The name and the parameters after `#define`.
_MACRO_HEAD = re.compile(r"\s*\w+(?:\([^)]*\))?")
# Text that ends in the opening bracket of a call, like `check(`.
_CALL_OPENING = re.compile(r"\w\s*\($")
# `(`, `!(` or `not (`, at the start of an expression.
_GROUP_OPENING = re.compile(r"\s*(?P<negation>!|not\b)?\s*\(")
# The body of an `if` whose first statement throws, asserts or exits. Such an `if` rejects unsupported versions. It is
# meant to be false on all supported ones, so it is never reported as dead.
_STOPS_PROGRAM = re.compile(r"[\s{]*(?:throw\b|static_assert\b|(?:std::)?(?:abort|exit)\s*\()")
_MAX_DISTANCE = 400  # how many characters on each side of a macro are searched for the ends of its expression


class _Expression(Struct, frozen=True):
    """The start and end offsets of an expression in the file."""

    start: int
    end: int
    is_if_condition: bool = False


def read_conditions(file: CheckedFile) -> list[VersionTest]:
    """List the expressions that name a version macro, on the lines that a supported build may compile."""
    scope = file.scope
    reader = _Reader(scope)
    code = reader.code
    conditions = []
    for expression in reader.expressions():
        line = scope.source.line_at(expression.start)
        if not scope.may_compile(line):
            continue
        after_bracket = expression.end + 1  # for an `if`, this is where its body starts
        conditions.append(
            VersionTest(
                formula=reader.formula(expression.start, expression.end),
                line=line,
                source=code.quote(expression.start, expression.end),
                syntax=C_SYNTAX,
                space=file.project.space,
                may_be_dead=expression.is_if_condition and not _STOPS_PROGRAM.match(code.text, after_bracket),
            )
        )
    return conditions


def may_name_version_in_code(file: CheckedFile) -> bool:
    """Tell, without lexing, whether a version macro occurs outside conditional directives and `//` comment lines."""
    data = file.data
    names = tuple(name.encode() for name in file.project.macros.version_names)
    ruled_out_to = 0
    for suffix in _VERSION_MACRO_END.finditer(data):
        # Skip a match in a line that was already ruled out, and a suffix of some other name.
        if suffix.start() < ruled_out_to or not data.endswith(names, 0, suffix.end()):
            continue
        line = _LINE_WITHOUT_CODE.match(data, _logical_line_start(data, suffix.start()))
        if not line:
            return True
        ruled_out_to = line.end()
    return False


def _logical_line_start(data: bytes, offset: int) -> int:
    """Find the start of the line that holds an offset, going back over the lines that end in a backslash."""
    start = data.rfind(b"\n", 0, offset) + 1
    while data.endswith((b"\\\n", b"\\\r\n"), 0, start):
        start = data.rfind(b"\n", 0, start - 1) + 1
    return start


class _Reader:
    """Finds one file's expressions, and turns them into formulas."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.code = code_of(scope.source)
        names = "|".join(re.escape(name) for name in sorted(scope.project.macros.version_names))
        self._version_macro = re.compile(rf"\b(?:{names})\b")

    def expressions(self) -> Iterator[_Expression]:
        """Yield each `if` condition, and each other expression, that names a version macro."""
        previous_end = 0
        for match in re.finditer(f"(?P<if>{_IF})|{self._version_macro.pattern}", self.code.text):
            # Skip the macros inside the previous expression.
            if match.start() < previous_end:
                continue
            directive = self.code.directive_at(match.start())
            # Other directives are not C++ code. `#if` has its own rules.
            if directive and directive.keyword != "define":
                continue
            if match["if"]:
                expression = self._if_condition(match.end() - 1)
            elif directive and directive.name.encode() in self.scope.project.index.condition_words:
                # Such as `#define IS_NEW (CUDA_VERSION >= 12040)`, if the project has an `#if IS_NEW`. The comparison
                # is then judged at that `#if`.
                continue
            else:
                expression = self._expression_around(match.start(), directive)
            if expression:
                previous_end = expression.end
                yield expression

    def _if_condition(self, opening: int) -> _Expression | None:
        """Return the condition in the parentheses that open at the offset `opening`, if it names a version macro."""
        closing = self.code.closing(opening)
        if not closing:
            return None
        # In `if (int n = f(); n > 0)`, the condition is the last piece.
        start, end = self.code.split(opening + 1, closing, ";")[-1]
        if not self._version_macro.search(self.code.text, start, end):
            return None
        return _Expression(start, end, is_if_condition=True)

    def _expression_around(self, offset: int, define: lexer.Directive | None) -> _Expression:
        """Find the largest expression around the macro at `offset`. `define` is the enclosing `#define`, if any."""
        text = self.code.text
        start = max(offset - _MAX_DISTANCE, 0)
        end = min(offset + _MAX_DISTANCE, len(text))
        if define:
            # Stay within the macro's replacement text: after its name and parameters, and before the directive's end.
            end = min(end, define.stop)
            head = _MACRO_HEAD.match(text, define.body)
            if head:
                start = max(start, head.end())

        boundaries_before = list(_BOUNDARY.finditer(text, start, offset))
        if boundaries_before:
            start = boundaries_before[-1].end()
        boundary_after = _BOUNDARY.search(text, offset, end)
        if boundary_after:
            end = boundary_after.start()
        return self._within_brackets(start, end, offset)

    def _within_brackets(self, start: int, end: int, offset: int) -> _Expression:
        """Narrow the range from `start` to `end`, so that the expression around the macro at `offset` stands alone.

        With V for the macro:
        - in `check(V > 1) && b`, the macro is an argument of a call, so the result is `V > 1`;
        - in `(V > 1) && b`, the parentheses only group, so the result is the whole range;
        - in `a) + V > 1`, `V > 1) + a` and `f(V > 1`, the result ends or starts at the unpaired parenthesis.
        """
        text = self.code.text
        open_groups: list[int] = []  # a stack, with the offset after each `(` that is not closed yet
        for bracket in _BRACKET.finditer(text, start, end):
            if bracket[0] == "(":
                open_groups.append(bracket.end())
            elif open_groups:  # a `)` whose `(` is in the range
                content_start = open_groups.pop()
                holds_offset = content_start <= offset < bracket.start()
                if holds_offset and _CALL_OPENING.search(text[start:content_start]):
                    return _Expression(content_start, bracket.start())
            elif bracket.start() < offset:
                start = bracket.end()  # an unpaired `)` before the macro
            else:  # an unpaired `)` after the macro
                return _Expression(start, bracket.start())
        # Start after the last unpaired `(` that comes before the macro.
        for content_start in open_groups:
            if content_start <= offset:
                start = max(start, content_start)
        return _Expression(start, end)

    def formula(self, start: int, end: int) -> Formula:
        """Parse an expression. Whatever we don't understand becomes a leaf about which nothing is known."""
        code = self.code
        text = self._on_one_line(start, end)
        # In `a ? b : c || d`, the top operator is not the `||`, so splitting there would be wrong.
        if len(code.split(start, end, _LOOSER_THAN_OR)) > 1:
            return Formula(text)
        for op, separator in _CONNECTIVES.items():
            pieces = code.split(start, end, separator)
            if len(pieces) > 1:
                return Formula(text, op, tuple(self.formula(*piece) for piece in pieces))

        bare_code = code.text[start:end].rstrip()  # with no comments or literals
        last = start + len(bare_code) - 1
        group = _GROUP_OPENING.match(bare_code)
        # `(a)` or `!(a)`, where one pair of parentheses encloses everything. `(a) < (b)` is not of this form.
        if group and code.closing(start + group.end() - 1) == last:
            inner = self.formula(start + group.end(), last)
            if group["negation"]:
                return Formula(text, NOT, (inner,))
            return inner
        if self._version_macro.search(bare_code):
            return self._comparison(text, bare_code, start)
        return Formula(text)

    def _on_one_line(self, start: int, end: int) -> str:
        """Return some source as a message shows it: without comments, and with single spaces."""
        without_comments = re.sub(lexer.COMMENT, " ", self.scope.source.text[start:end])
        return " ".join(lexer.readable(lexer.unsplice(without_comments)).split())

    def _comparison(self, text: str, bare_code: str, offset: int) -> Formula:
        """Make the leaf for a comparison, by evaluating it as if it stood in an `#if`.

        `text` is for messages, and `bare_code` is the same source without comments and literals.
        """
        scope = self.scope
        term = scope.evaluate(bare_code, offset)
        atoms = term.atoms()
        macros = settled.compared(scope, atoms)
        if not macros:
            return Formula(text)

        where_compiled = scope.compiled_at(offset) & scope.compilable_up_to(offset)
        # For CUDA_VERSION, `with_version` is the CUDA builds in which the toolkit has defined the macro, and
        # `without_version` is the other backends' builds that can compile the comparison.
        with_version = settled.where_version_is_tested(scope, macros, atoms, offset)
        # Unlike `#if`, C++ code doesn't compile if a macro is undefined. So another backend can evaluate the comparison
        # only if it defines all the macros, as ROCm may after hipify.
        without_version = where_compiled & ~settled.home(macros)
        for macro in macros:
            without_version &= is_defined(scope.macro_state.at(macro.name, offset))
        # If the macro's own backend never compiles this line, there is no version to judge it by.
        axis = macros[0].axis if may(with_version & where_compiled) else None
        return Formula(
            text,
            axis=axis,
            truth=term.truth,
            with_version=with_version,
            without_version=without_version,
            major_or_minor=part_comparison(term),
            cpp=PlacedTerm(term, offset),
        )
