"""The rule `unavailable-name`: a line uses a name or a header that a supported release doesn't have.

That includes a call with a number of arguments that a release doesn't take, and a guard whose floor is too low.
A name that the project declares itself is left alone, in the builds that compile that declaration.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice

from crosswarp.catalog import names
from crosswarp.catalog.names import Name, NameKind, Product
from crosswarp.errors import BadInput
from crosswarp.preprocessor import Project, code_of, may, words_in
from crosswarp.rules.availability import meanings, wording
from crosswarp.rules.availability.lines import compiled_lines
from crosswarp.rules.availability.mentions import Mentions
from crosswarp.rules.availability.products import Products, target_of
from crosswarp.rules.availability.uses import Use, Uses, scope_words
from crosswarp.rules.checked_file import CheckedFile
from crosswarp.rules.model import Problem, Target
from crosswarp.versions import Version

_MOST_USES = 200  # of one name in one file, which bounds the time on generated code


def check(checked: CheckedFile) -> Iterator[Problem]:
    """Report the changes of meaning, and the names and headers that a supported release lacks."""
    if not checked.is_c_family:
        return
    changed = list(meanings.check(checked))
    yield from changed
    # Such a change may also show in the number of arguments, which says less.
    changed_lines = {problem.line for problem in changed}
    yield from (problem for problem in _lacking_names(checked) if problem.line not in changed_lines)


def _lacking_names(checked: CheckedFile) -> Iterator[Problem]:
    candidates = checked.project.cached(_Candidates)
    headers = candidates.headers_in(checked.path)
    by_word = candidates.names_in(checked.data)
    if not headers and not by_word:
        return

    file = _FileCheck(checked)
    found: dict[str, list[Problem]] = defaultdict(list)
    for name, problem in [*file.header_problems(headers), *file.name_problems(by_word)]:
        found[name.name].append(problem)
    for problems in found.values():
        yield from _without_repeats(problems)


def _without_repeats(problems: list[Problem]) -> Iterator[Problem]:
    """Keep, of one name's problems, those that break a build which no earlier one does, or else the first."""
    broken: set[Target] = set()
    for problem in problems:
        if not broken.issuperset(problem.breaks):
            broken.update(problem.breaks)
            yield problem
    if not broken:
        yield problems[0]


class _Candidates:
    """Picks out, without lexing a file, the names in it that some supported release may lack."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._products = project.cached(Products)
        self._by_word: dict[bytes, list[tuple[Name, tuple[bytes, ...]]]] = {}
        self._headers: dict[bytes, list[Name]] = {}

    def names_in(self, data: bytes) -> dict[str, list[Name]]:
        words = words_in(data)
        found = {}
        for word in sorted(words & self._changing_words):
            if word not in self._by_word:
                self._by_word[word] = [(name, scope_words(name)) for name in self._at_risk(word.decode())]
            usable = [name for name, scopes in self._by_word[word] if not scopes or not words.isdisjoint(scopes)]
            if usable:
                found[word.decode()] = usable
        return found

    @cached_property
    def _changing_words(self) -> frozenset[bytes]:
        words = frozenset(names.changing_words())
        if not self._products.is_hipified:
            return words
        return words | {b"cuda" + word[3:] for word in words if word.startswith(b"hip")}

    def _at_risk(self, word: str) -> list[Name]:
        found = names.ending_in(word)
        if self._products.is_hipified and word.startswith("cuda"):
            found += self._products.hipified(word)
        return [name for name in found if self._products.is_at_risk(name)]

    def headers_in(self, path: str) -> dict[str, list[Name]]:
        found = {}
        for spelling in self._project.index.includes(path):
            if spelling not in self._headers:
                self._headers[spelling] = self._headers_at_risk(spelling[1:].decode(errors="replace"))
            if self._headers[spelling]:
                found[self._headers[spelling][0].name] = self._headers[spelling]
        return found

    def _headers_at_risk(self, header: str) -> list[Name]:
        at_risk = [name for name in names.header(header) if self._products.is_at_risk(name)]
        if not at_risk:
            return []
        own_files = self._project.includes.by_name.get(header.rpartition("/")[2], ())
        if any(f"/{path}".endswith(f"/{header}") for path in own_files) or self._project.hidden.matching(header):
            return []
        return at_risk


class _FileCheck:
    def __init__(self, checked: CheckedFile) -> None:
        self._path = checked.path
        self._project = checked.project
        self._products = checked.project.cached(Products)
        self._lines = checked.project.cached(compiled_lines)
        self._code = code_of(checked.scope.source)
        self._uses = Uses(checked.project, self._code)

    def header_problems(self, headers: dict[str, list[Name]]) -> Iterator[tuple[Name, Problem]]:
        source = self._code.source
        for directive in source.directives:
            included = directive.keyword == "include" and re.search(r'[<"]([^>"]+)', source.body(directive))
            if not included:
                continue
            for name in headers.get(included[1], ()):
                use = Use(directive.start, name, is_looked_up_late=False)
                problem = self._problem(use, name.lacking)
                if problem:
                    yield name, problem

    def name_problems(self, by_word: dict[str, list[Name]]) -> Iterator[tuple[Name, Problem]]:
        for word, candidates in by_word.items():
            for use in islice(self._uses.of_word(word, candidates), _MOST_USES):
                problem = self._problem(use, use.name.lacking) or self._arity_problem(use, use.offset + len(word))
                if problem:
                    yield use.name, problem

    def _arity_problem(self, use: Use, end_of_name: int) -> Problem | None:
        name = use.name
        count = self._uses.argument_count(end_of_name) if name.arities else None
        if count is None:
            return None
        refusing = tuple(release for release in name.having if name.takes(release, count) is False)
        # If no release takes the call, it is more likely that we have miscounted than that it never compiled.
        if not refusing or not any(name.takes(release, count) for release in name.having):
            return None
        return self._problem(use._replace(is_looked_up_late=not name.name.startswith(("cu", "hip"))), refusing, count)

    def _problem(self, use: Use, releases: tuple[Version, ...], argument_count: int | None = None) -> Problem | None:
        """Make the problem for a use that these releases refuse, if any of them is supported and compiles it."""
        name = use.name
        lacking = self._masks(name, releases)
        if not lacking or not self._lines.shortfall(self._path, use.offset, lacking):
            return None

        # These two may search the whole project, so they come after the quick test.
        elsewhere = self._declared_by_project(name) | self._products.never_compiling(self._path, name)
        lacking = {target: mask & ~elsewhere for target, mask in lacking.items()}
        doubt = self._products.doubt(self._path, name)
        if use.is_looked_up_late and self._lines.is_in_template(self._path, use.offset):
            doubt = "the template is used"
        shortfall = self._lines.shortfall(self._path, use.offset, lacking, doubt)
        if not shortfall:
            return None
        gap = wording.name_gap(self._code, use.offset, name, shortfall, releases, argument_count)
        return gap.as_problem(self._project.matrix)

    def _masks(self, name: Name, releases: tuple[Version, ...]) -> dict[Target, int]:
        masks = {}
        for release in releases:
            target = target_of(name.product, release)
            mask = self._lines.mask(target)
            if name.product is Product.ROCM and name.name.startswith("cuda"):
                mask &= self._project.space.hipified
            if mask:
                masks[target] = mask
        return masks

    def _declared_by_project(self, name: Name) -> int:
        """Give the configurations that may compile a declaration of the project's own, such as a fallback."""
        if name.kind is NameKind.HEADER:
            return 0
        *scopes, word = name.name.split("::")
        declared = 0
        for path, offset in self._project.cached(Mentions).declarations(word):
            with suppress(BadInput):
                scope = self._lines.view.scope(path)
                directive = code_of(scope.source).directive_at(offset)
                is_macro = directive is not None and directive.name == word
                if is_macro or not scopes or _opens_scope(scope.source.text, scopes[-1]):
                    declared |= may(scope.compiled_at(offset)) & self._lines.reach_of_file(path)
        return declared


def _opens_scope(text: str, scope: str) -> bool:
    """Tell whether a file declares anything in a namespace or class of this name."""
    opening = rf"\b(?:namespace|struct|class)\s+(?:\w+(?:::|\s+))*{scope}\b[^;=]*\{{|\b(?i:{scope})_NAMESPACE_BEGIN"
    return bool(re.search(opening, text))
