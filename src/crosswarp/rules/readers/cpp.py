"""C++ `if` and `if constexpr` on version macros, in macro bodies too; and the mistakes in any other comparison."""

import re
from collections.abc import Iterator

from crosswarp.findings import Finding
from crosswarp.preprocessor import lexer
from crosswarp.preprocessor.bdd import may
from crosswarp.preprocessor.code import code_of
from crosswarp.preprocessor.macro_state import is_defined
from crosswarp.preprocessor.project import Project
from crosswarp.preprocessor.scope import Scope
from crosswarp.rules import settled
from crosswarp.rules.formulas import C, Formula
from crosswarp.rules.guard_mistakes import impossible_in
from crosswarp.rules.places import Place
from crosswarp.rules.readers.judgement import mistakes_in, review
from crosswarp.rules.split_versions import of_term

_IF = r"\bif\s*(?:constexpr\s*)?\("
_MACRO_HEAD = re.compile(r"\s*\w+(?:\([^)]*\))?")
_BOUNDARY = re.compile(r"[;{},?:#]|(?<![<>=!])=(?!=)|\breturn\b")
_REACH = 400
_STOPS = re.compile(r"[\s{]*(?:throw\b|static_assert\b|(?:std::)?(?:abort|exit)\s*\()")
_TAIL = re.compile(rb"_VER(?:SION|_M)\w*|_ARCH__")
_CONDITION = re.compile(rb"[ \t]*(?:#[ \t]*(?:if|el|endif)|//)(?>[^\n\\]++|\\\r?\n?)*+")


def findings(project: Project, path: str) -> Iterator[Finding]:
    if not _may_compare(project, project.read(path)):
        return
    reader = _Reader(project.scope(path))
    code, space = reader.code, project.space
    for start, end, is_if in reader.conditions():
        if not reader.scope.may_compile(line := code.source.line_at(start)):
            continue
        formula, place = reader.formula(start, end), Place(path, line, code.quote(start, end))
        if is_if:
            yield from review(formula, place, space, C, enforces=bool(_STOPS.match(code.text, end + 1)))
        else:
            yield from place.wrong(mistakes_in(formula, space, C))


def _may_compare(project: Project, data: bytes) -> bool:
    """Whether a version macro stands anywhere but in a conditional directive or a line of comment."""
    names = tuple(name.encode() for name in project.macros.version_names)
    done = 0
    for match in _TAIL.finditer(data):
        if match.start() >= done and data.endswith(names, 0, match.end()):
            start = data.rfind(b"\n", 0, match.start()) + 1
            while data.endswith((b"\\\n", b"\\\r\n"), 0, start):
                start = data.rfind(b"\n", 0, start - 1) + 1
            if not (line := _CONDITION.match(data, start)):
                return True
            done = line.end()
    return False


class _Reader:
    def __init__(self, scope: Scope) -> None:
        self.scope, self.code = scope, code_of(scope.source)
        self.names = re.compile(rf"\b(?:{'|'.join(map(re.escape, sorted(scope.project.macros.version_names)))})\b")

    def conditions(self) -> Iterator[tuple[int, int, bool]]:
        """Each `if`'s condition, and each other expression that names a version macro."""
        code, done = self.code, 0
        for match in re.finditer(f"({_IF})|{self.names.pattern}", code.text):
            directive = code.directive_at(match.start())
            if match.start() < done or (directive and directive.keyword != "define"):
                continue
            if match[1] and (closing := code.closing(match.end() - 1)):
                start, end = code.split(match.end(), closing, ";")[-1]
                if self.names.search(code.text, start, end):
                    done = end
                    yield start, end, True
            elif not (match[1] or (directive and self._is_tested(directive.name))):
                start, done = self._around(match.start(), directive)
                yield start, done, False

    def _is_tested(self, name: str) -> bool:
        """A macro that a directive tests is judged there."""
        return name.encode() in self.scope.project.index.tested

    def _around(self, offset: int, directive: lexer.Directive | None) -> tuple[int, int]:
        """The widest stretch of names, numbers, operators and paired brackets."""
        text = self.code.text
        low, high = max(offset - _REACH, 0), min(offset + _REACH, directive.stop if directive else len(text))
        if directive and (head := _MACRO_HEAD.match(text, directive.body)):
            low = max(low, head.end())
        start = max([low, *(match.end() for match in _BOUNDARY.finditer(text, low, offset))])
        end = match.start() if (match := _BOUNDARY.search(text, offset, high)) else high
        opened: list[int] = []
        for bracket in re.compile("[()]").finditer(text, start, end):
            if bracket[0] == "(":
                opened.append(bracket.end())
            elif opened:
                if (inner := opened.pop()) <= offset < bracket.start() and re.search(r"\w\s*\($", text[start:inner]):
                    return inner, bracket.start()
            elif bracket.start() < offset:
                start = bracket.end()
            else:
                return start, bracket.start()
        return max([start, *(at for at in opened if at <= offset)]), end

    def formula(self, start: int, end: int) -> Formula:
        code = self.code
        written = code.source.text[start:end]
        text = " ".join(lexer.readable(lexer.unsplice(re.sub(lexer.COMMENT, " ", written))).split())
        if len(code.split(start, end, r"[?,]|(?<![<>=!])=(?!=)")) > 1:
            return Formula(text)
        for op, pattern in (("||", r"\|\||\bor\b"), ("&&", r"&&|\band\b")):
            if len(pieces := code.split(start, end, pattern)) > 1:
                return Formula(text, op, tuple(self.formula(*piece) for piece in pieces))
        bare = code.text[start:end].rstrip()
        if (head := re.match(r"\s*(!|not\b)?\s*\(", bare)) and code.closing(start + head.end() - 1) == (
            closing := start + len(bare) - 1
        ):
            inner = self.formula(start + head.end(), closing)
            return Formula(text, "!", (inner,)) if head[1] else inner
        return self._comparison(text, bare, start) if self.names.search(bare) else Formula(text)

    def _comparison(self, text: str, bare: str, offset: int) -> Formula:
        scope = self.scope
        term = scope.evaluate(bare, offset)
        atoms = term.atoms()
        if not (macros := settled.compared(scope, atoms)):
            return Formula(text)
        reached = scope.compiled_at(offset) & scope.viable_at(offset)
        home = settled.domain(scope, macros, atoms, offset)
        # Unlike a directive, this doesn't compile where a macro is undefined.
        elsewhere = reached & ~settled.home(macros)
        for macro in macros:
            elsewhere &= is_defined(scope.meanings.at(macro.name, offset))
        mistakes = tuple(impossible_in(scope, term, offset))
        axis = macros[0].axis if may(home & reached) else None
        return Formula(text, "", (), axis, term.truth, home, elsewhere, of_term(term).part, mistakes=mistakes)
