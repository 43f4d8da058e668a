"""Reads the C++ expressions that name a version macro, in code and in the bodies of macros.

Each becomes a formula (see formulas.py). Only the condition of an `if` or an `if constexpr` can be reported as dead.
Any other expression is only checked for mistakes.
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
# The tokens at which an expression starts or ends.
_BOUNDARY = re.compile(rf"[;{{}},?:#]|{_ASSIGNMENT}|\breturn\b")
_BRACKET = re.compile("[()]")
# The name and the parameters after `#define`.
_MACRO_HEAD = re.compile(r"\s*\w+(?:\([^)]*\))?")
# Text that ends in the opening bracket of a call, like `check(`.
_CALL_OPENING = re.compile(r"\w\s*\($")
# `(` or `!(`, at the start of an expression.
_GROUP_OPENING = re.compile(r"\s*(?P<negation>!|not\b)?\s*\(")
# The body of an `if` whose first statement throws, asserts or exits. Such a test is meant to be constant.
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
        after_bracket = expression.end + 1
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
    skipped_to = 0
    for suffix in _VERSION_MACRO_END.finditer(data):
        # Skip a match in a line that was already ruled out, and a suffix of some other name.
        if suffix.start() < skipped_to or not data.endswith(names, 0, suffix.end()):
            continue
        line = _LINE_WITHOUT_CODE.match(data, _logical_line_start(data, suffix.start()))
        if not line:
            return True
        skipped_to = line.end()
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
        read_to = 0
        for match in re.finditer(f"(?P<if>{_IF})|{self._version_macro.pattern}", self.code.text):
            # Skip the macros inside the previous expression.
            if match.start() < read_to:
                continue
            directive = self.code.directive_at(match.start())
            # Other directives are not C++ code. `#if` has its own rules.
            if directive and directive.keyword != "define":
                continue
            if match["if"]:
                expression = self._if_condition(match.end() - 1)
            elif directive and directive.name.encode() in self.scope.project.index.tested:
                continue  # this defines a macro that some `#if` tests, so the comparison is judged at that `#if`
            else:
                expression = self._expression_around(match.start(), directive)
            if expression:
                read_to = expression.end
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
        """Narrow a range around `offset`, so that it crosses no unpaired parenthesis, and stays inside a call's."""
        text = self.code.text
        open_groups: list[int] = []  # a stack, with the offset after each `(` that is not closed yet
        for bracket in _BRACKET.finditer(text, start, end):
            if bracket[0] == "(":
                open_groups.append(bracket.end())
            elif open_groups:
                content_start = open_groups.pop()
                holds_offset = content_start <= offset < bracket.start()
                if holds_offset and _CALL_OPENING.search(text[start:content_start]):
                    return _Expression(content_start, bracket.start())
            elif bracket.start() < offset:
                start = bracket.end()  # its `(` is before the range, so start after the `)`
            else:
                return _Expression(start, bracket.start())
        for content_start in open_groups:
            if content_start <= offset:
                start = max(start, content_start)
        return _Expression(start, end)

    def formula(self, start: int, end: int) -> Formula:
        """Parse an expression. Whatever we don't understand becomes a leaf about which nothing is known."""
        code = self.code
        text = self._on_one_line(start, end)
        if len(code.split(start, end, _LOOSER_THAN_OR)) > 1:
            return Formula(text)
        for op, separator in _CONNECTIVES.items():
            pieces = code.split(start, end, separator)
            if len(pieces) > 1:
                return Formula(text, op, tuple(self.formula(*piece) for piece in pieces))

        bare_code = code.text[start:end].rstrip()  # with no comments or literals
        last = start + len(bare_code) - 1
        group = _GROUP_OPENING.match(bare_code)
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
        """Make the leaf for a comparison, by evaluating it as if it stood in an `#if`."""
        scope = self.scope
        term = scope.evaluate(bare_code, offset)
        atoms = term.atoms()
        macros = settled.compared(scope, atoms)
        if not macros:
            return Formula(text)

        where_compiled = scope.compiled_at(offset) & scope.viable_at(offset)
        # `home` is the builds that have this version, and `elsewhere` the other builds that evaluate the comparison.
        home = settled.domain(scope, macros, atoms, offset)
        # Unlike `#if`, C++ code doesn't compile if a macro is undefined. So another backend can evaluate the comparison
        # only if it defines all the macros, as ROCm may after hipify.
        elsewhere = where_compiled & ~settled.home(macros)
        for macro in macros:
            elsewhere &= is_defined(scope.macro_state.at(macro.name, offset))
        # If the macro's own backend never compiles this line, there is no version to judge it by.
        axis = macros[0].axis if may(home & where_compiled) else None
        return Formula(
            text,
            axis=axis,
            truth=term.truth,
            home=home,
            elsewhere=elsewhere,
            part=part_comparison(term),
            cpp=PlacedTerm(term, offset),
        )
