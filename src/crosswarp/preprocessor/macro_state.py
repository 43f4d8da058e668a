"""What a macro may be at one place in a file: from the toolchain, the project's headers, and the lines above."""

import re
from bisect import bisect_left
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from crosswarp.preprocessor.bdd import ALWAYS, NEVER, Truth
from crosswarp.preprocessor.configurations import union
from crosswarp.preprocessor.expansion import Definition, read_definition
from crosswarp.preprocessor.expression import parse
from crosswarp.preprocessor.includes import Target, header_node
from crosswarp.preprocessor.lexer import COMMENT, Directive, readable, unsplice
from crosswarp.preprocessor.source import INCLUDES
from crosswarp.preprocessor.toolchain_macros import TORCH_HIP_VERSION, USE_ROCM, Macro

if TYPE_CHECKING:
    from crosswarp.preprocessor.scope import Scope

_MOST_DEFINITIONS = 8


class Special(Enum):
    UNDEFINED = auto()
    UNKNOWN = auto()
    """Defined, as anything."""


Meaning = Macro | Definition | Special
MacroCases = dict[Meaning, Truth]
"""Each meaning, and where it holds. Exactly one does."""


class Site(NamedTuple):
    """A `#define` or `#undef`, and where its own file may compile it."""

    path: str
    line: int
    where: int
    meaning: Meaning


class Wanted(NamedTuple):
    """A macro that the project defines, or any of some toolkit headers."""

    name: str = ""
    headers: tuple[str, ...] = ()


def overlay(cases: MacroCases, where: Truth, others: MacroCases) -> MacroCases:
    if not where:
        return cases
    elsewhere = ~where
    found = {meaning: kept for meaning, when in cases.items() if (kept := when & elsewhere)}
    for meaning, when in others.items():
        if taken := when & where:
            found[meaning] = found.get(meaning, NEVER) | taken
    return found


def is_defined(cases: MacroCases) -> Truth:
    return ~cases.get(Special.UNDEFINED, NEVER)


class MacroState:
    def __init__(self, scope: "Scope") -> None:
        self.scope, self.project, self.unknown = scope, scope.project, scope.logic.unknown
        self.includes: list[Directive] = []
        self._changes: dict[str, list[Directive]] = {}
        self._events: list[int] = []
        for directive in scope.source.directives:
            if directive.keyword in INCLUDES:
                self.includes.append(directive)
            elif directive.keyword in ("define", "undef"):
                self._changes.setdefault(directive.name, []).append(directive)
            elif directive.name == "pop_macro" and (name := re.search(r'"(\w+)"', scope.source.body(directive))):
                self._changes.setdefault(name[1], []).append(directive)
            else:
                continue
            self._events.append(directive.start)
        self._include_starts = [directive.start for directive in self.includes]
        self._eras = self._include_starts
        self._local: dict[str, list[tuple[Directive, int]]] = {}
        self._cases: dict[tuple[str, bool, int, int], MacroCases] = {}
        self._history: dict[tuple[str, bool], list[MacroCases]] = {}
        self._provided: dict[Wanted, list[Truth]] = {}

    def count_only(self, starts: set[int]) -> None:
        """Lets only these directives change the unknowns, so that two versions of a file can share them."""
        self._events = [start for start in self._events if start in starts]
        self._eras = [start for start in self._eras if start in starts]

    def era(self, offset: int) -> int:
        """A macro that we can't resolve may be defined anew by each `#include`."""
        return bisect_left(self._eras, offset)

    def moment(self, offset: int) -> int:
        """And its value may depend on any `#define`."""
        return bisect_left(self._events, offset)

    def changes(self, name: str) -> list[tuple[Directive, Meaning]]:
        """The file's own `#define`s and `#undef`s of a macro. `#pragma pop_macro` may do either."""
        found: list[tuple[Directive, Meaning]] = []
        for directive in self._changes.get(name, ()):
            if directive.keyword == "define":
                found.append((directive, read_definition(self.scope.source.body(directive))))
            else:
                found += [(directive, m) for m in Special if directive.keyword == "pragma" or m is Special.UNDEFINED]
        return found

    def may_expand(self, name: str) -> bool:
        """False if nothing gives it a definition that we can read."""
        macros, index = self.project.macros, self.project.index
        names = (spelling for spelling, _ in macros.spellings(name))
        if any(one in self._changes or one in macros.listed or index.is_defined(one) for one in names):
            return True
        return any(self.project.doubted_sites(spelling) for spelling, _ in macros.spellings(name))

    def at(self, name: str, offset: int, called: bool = False) -> MacroCases:
        """`called`: brackets follow it, so that it must be defined for the line to compile at all."""
        if (local := self._local.get(name)) is None:
            spellings = self.project.macros.spellings(name)
            changes = [(d, where) for spelling, where in spellings for d in self._changes.get(spelling, ())]
            local = self._local[name] = sorted(changes, key=lambda change: change[0].start)
        done = bisect_left(local, offset, key=lambda change: change[0].start)
        key = (name, called, done, bisect_left(self._include_starts, offset))
        if key not in self._cases:
            self._cases[key] = self._replay(name, called, local[:done], offset)
        return self._cases[key]

    def _replay(self, name: str, called: bool, local: list[tuple[Directive, int]], offset: int) -> MacroCases:
        outer = self._from_outside(name, offset, called)
        if not local:
            return outer
        # The meanings that the file's own lines gave it, as of each such line. They need not cover everything.
        history = self._history.setdefault((name, called), [])
        while len(history) < len(local):
            index = len(history)
            directive, where = local[index]
            own = self._survivors(name, history[-1], local[index - 1][0].start, directive.start) if index else {}
            if directive.keyword == "define":
                new: MacroCases = {read_definition(self.scope.source.body(directive)): ALWAYS}
            elif directive.keyword == "undef":
                new = {Special.UNDEFINED: ALWAYS}
            else:
                new = self._anything(name, "popped", self.moment(directive.start))
            own = overlay(own, self.scope.compiled_at(directive.start) & where, new)
            history[index : index + 1] = [own]
        for meaning, when in self._survivors(name, history[len(local) - 1], local[-1][0].start, offset).items():
            outer = overlay(outer, when, {meaning: ALWAYS})
        return outer

    def _survivors(self, name: str, own: MacroCases, since: int, offset: int) -> MacroCases:
        """An include may define what the file undefined, and redefine what other files define too."""
        if self.era(since) == self.era(offset):
            return own
        shared = any(site.path != self.scope.path for site in self._sites(name)) or self.project.macros.get(name)
        stays = self.unknown(name, "stays", self.era(since), self.era(offset))
        return {
            meaning: when & stays if shared or meaning is Special.UNDEFINED else when for meaning, when in own.items()
        }

    def _anything(self, *key: str | int) -> MacroCases:
        defined = self.unknown(*key)
        return {Special.UNKNOWN: defined, Special.UNDEFINED: ~defined}

    def _sites(self, name: str) -> list[Site]:
        return [
            site._replace(where=site.where & where)
            for spelling, where in self.project.macros.spellings(name)
            for site in self.project.sites(spelling, self.scope.path)
        ]

    def redefinitions(self, name: str, offset: int) -> list[str]:
        """The places that may have set a macro before this offset, as `path:line`."""
        own = [(self.scope.path, d.line) for d in self._changes.get(name, ()) if d.start < offset]
        return [f"{path}:{line}" for path, line in (*own, *(site[:2] for site in self._sites(name) if site.where))]

    def _from_outside(self, name: str, offset: int, called: bool) -> MacroCases:
        era, sites = self.era(offset), self._sites(name)
        choices: dict[Meaning, int] = {}
        for site in sites:
            choices[site.meaning] = choices.get(site.meaning, 0) | site.where
        if macro := self.project.macros.get(name):
            cases = self._from_toolchain(macro, offset)
            for meaning, where in choices.items():
                cases = overlay(cases, where & self.unknown(name, meaning, era), {meaning: ALWAYS})
            return cases

        cases = self._anything(name, era)
        if not sites:
            return cases
        # Once a header has defined it, it has one of the project's definitions: the order of includes says which.
        wanted = Wanted(name)
        sure = NEVER if Special.UNDEFINED in choices else self.provided(wanted, offset)
        closed = sure
        if self.project.is_derived(name):
            closed |= union(self.project.provides(path, wanted) for path in {site.path for site in sites})
        if len(choices) > _MOST_DEFINITIONS:
            cases, closed = overlay(cases, sure, {Special.UNKNOWN: ALWAYS}), NEVER
        undecided = closed
        for meaning, where in choices.items():
            # Where it may be anything anyway, a definition matters only if it can change how a condition is parsed.
            picked = self.unknown(name, meaning, era) & (ALWAYS if _may_split(meaning) else closed)
            cases = overlay(cases, where & (undecided | picked), {meaning: ALWAYS})
            undecided &= ~where
        if called:
            return cases
        return overlay(cases, closed & ~sure & ~self.unknown(name, era), {Special.UNDEFINED: ALWAYS})

    def _from_toolchain(self, macro: Macro, offset: int) -> MacroCases:
        macros, defined = self.project.macros, self._toolchain_defines(macro, offset)
        if macro.name == USE_ROCM and USE_ROCM not in macros.listed:
            defined |= self._toolchain_defines(macros[TORCH_HIP_VERSION], offset)
        cases = overlay({Special.UNDEFINED: ALWAYS}, defined, {macro: ALWAYS})
        for where, definition in macro.given:
            cases = overlay(cases, where, {definition: ALWAYS})
        if macro.hipified and (hipified := self.project.space.hipified):
            cases = overlay(cases, hipified, self._from_toolchain(macros[macro.hipified], offset))
        return cases

    def _toolchain_defines(self, macro: Macro, offset: int) -> Truth:
        if not macro.possible & ~macro.always & self.scope.passes:
            return macro.always
        defined = self.unknown(macro.name, 0 if macro.by_build else self.era(offset))
        if macro.headers:
            # A CUDA library's header may be a stand-in, or another library's, on other backends.
            genuine = self.project.space.cuda if macro.follows == "library" else ALWAYS
            defined |= self.provided(Wanted(headers=macro.headers), offset) & genuine
        return macro.always | macro.possible & defined

    @cached_property
    def targets(self) -> list[Target]:
        """What each of `includes` means."""
        bodies = (unsplice(self.scope.source.body(directive)) for directive in self.includes)
        spellings = (re.match(rf'(?>\s|{COMMENT})*+([<"][^>"]+)', body) for body in bodies)
        return [self.project.includes.resolve(self.scope.path, readable(m[1]) if m else "") for m in spellings]

    def targets_before(self, offset: int) -> list[Target]:
        return self.targets[: bisect_left(self._include_starts, offset)]

    def provided(self, wanted: Wanted, offset: int) -> Truth:
        """Where the includes above this offset have surely provided it."""
        totals = self._provided.setdefault(wanted, [NEVER])
        count = bisect_left(self._include_starts, offset)
        if len(totals) <= count:
            graph = self.project.includes
            providers = graph.bits([*map(header_node, wanted.headers), *self.project.index.definers(wanted.name)])
            while len(totals) <= count:
                index = len(totals) - 1
                total, node = totals[index], self.targets[index].sure
                # A header that leads back here may be half read, and then including it does nothing.
                reach = graph.reach([node]) if node and total != ALWAYS else 0
                if node and reach & providers and not reach & graph.bits([self.scope.path]):
                    there = self.project.provides(node, wanted)
                    total |= there and there & self.scope.compiled_at(self._include_starts[index])
                totals[index + 1 : index + 2] = [total]
        return totals[count]

    def provided_at_end(self, wanted: Wanted) -> Truth:
        total = self.provided(wanted, len(self.scope.source.text))
        guard = self.scope.source.include_guard
        for directive in self._changes.get(wanted.name, ()):
            if directive.keyword == "define" and not (guard and guard.directive.name == wanted.name):
                total |= self.scope.compiled_at(directive.start)
        return total


def _may_split(meaning: Meaning) -> bool:
    """Whether it may expand to more than one operand, as `a || b` does."""
    if not isinstance(meaning, Definition) or not meaning.body:
        return False
    node = parse(meaning.body)
    return node is None or node.op not in ("()", "literal")
