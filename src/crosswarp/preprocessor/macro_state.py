"""Work out what a macro may be at one place in a file.

The result is a `MacroCases` table (see meanings.py): each *meaning* that the macro may have, with the configurations
where it has it. The table starts with the meanings from outside the file: the toolchain, the build and the project's
headers. The file's own earlier `#define`s and `#undef`s then override those, wherever they are compiled.

A *site* is a `#define` or `#undef` anywhere in the project. An include *provides* a macro if it certainly defines it,
and provides a toolkit header if it certainly includes it, directly or not.

What we can't resolve becomes an unknown (see bdd.py). Any `#include` may change such a macro, so the key of its
unknown holds the number of includes so far: two `#ifdef X` agree only if no include lies between them.
"""

import re
from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Protocol

from crosswarp.preprocessor.bdd import ALWAYS, NEVER, Bdd, Truth
from crosswarp.preprocessor.expansion import Definition, read_definition
from crosswarp.preprocessor.expression import parse
from crosswarp.preprocessor.includes import Includes, Target, header_node
from crosswarp.preprocessor.index import Index
from crosswarp.preprocessor.lexer import COMMENT, Directive, readable, unsplice
from crosswarp.preprocessor.meanings import MacroCases, Meaning, Site, Special, Wanted, overlay
from crosswarp.preprocessor.source import INCLUDES, Source
from crosswarp.preprocessor.toolchain_macros import Macro, Macros

_MAX_DEFINITIONS = 8
"""A macro with more different definitions than this is treated as having any value, to bound the number of cases."""
# Group 1 is `<cuda.h` or `"util.h`, after any space and comments.
_INCLUDED_NAME = rf'(?>\s|{COMMENT})*+([<"][^>"]+)'


class OtherFiles(Protocol):
    """What one file must know of the rest of the project. `Project` implements and documents it."""

    @property
    def macros(self) -> Macros: ...
    @property
    def index(self) -> Index: ...
    @property
    def includes(self) -> Includes: ...
    def sites(self, name: str, seen_from: str) -> list[Site]: ...
    def doubted_sites(self, name: str) -> list[Site]: ...
    def provides(self, node: str, wanted: Wanted) -> int: ...
    def is_derived(self, name: str) -> bool: ...


class _Change(NamedTuple):
    """One of the file's own lines that changes a macro."""

    directive: Directive
    where: int
    """Where the directive's name means that macro: everywhere, or only where hipify makes the two names the same."""


def _start_of(change: _Change) -> int:
    return change.directive.start


class MacroState:
    """The macros of one file, at any offset."""

    def __init__(
        self,
        project: OtherFiles,
        path: str,
        source: Source,
        bdd: Bdd,
        passes: int,
        compiled_at: Callable[[int], Truth],
    ) -> None:
        """`passes` is the mask that may compile the file. `compiled_at` tells where a line is compiled, by offset."""
        self.macros = project.macros
        self.unknown = bdd.unknown
        self._project = project
        self._path = path
        self._source = source
        self._passes = passes
        self._compiled_at = compiled_at

        self.includes: list[Directive] = []
        self._directives_by_macro: dict[str, list[Directive]] = {}
        # The two `_counted_` lists hold the offsets of the directives whose count goes into an unknown's key.
        self._counted_directives: list[int] = []
        for directive in source.directives:
            if directive.keyword in INCLUDES:
                self.includes.append(directive)
            else:
                name = _changed_macro(source, directive)
                if name is None:
                    continue
                self._directives_by_macro.setdefault(name, []).append(directive)
            self._counted_directives.append(directive.start)
        self._include_starts = [directive.start for directive in self.includes]
        self._counted_includes = self._include_starts

        # Caches. The lists in the last two grow as the file is read further down.
        self._own_changes: dict[str, list[_Change]] = {}
        self._cases: dict[tuple[str, bool, int, int], MacroCases] = {}
        self._after_each_change: dict[tuple[str, bool], list[MacroCases]] = {}
        self._after_each_include: dict[Wanted, list[Truth]] = {}

    def count_only(self, starts: set[int]) -> None:
        """Make `includes_before` and `directives_before` count only the directives at these offsets.

        Two versions of a file then use the same keys for their unknowns, so their truths can be compared.
        """
        self._counted_directives = [start for start in self._counted_directives if start in starts]
        self._counted_includes = [start for start in self._counted_includes if start in starts]

    def includes_before(self, offset: int) -> int:
        """Count the includes before `offset`. Each may redefine a macro that we can't resolve."""
        return bisect_left(self._counted_includes, offset)

    def directives_before(self, offset: int) -> int:
        """Count the macro-changing directives before `offset`. Each may change an unresolved macro's value."""
        return bisect_left(self._counted_directives, offset)

    def changes(self, name: str) -> list[tuple[Directive, Meaning]]:
        """List the file's own lines that change a macro, each with the meaning that it gives."""
        found: list[tuple[Directive, Meaning]] = []
        for directive in self._directives_by_macro.get(name, ()):
            if directive.keyword == "define":
                found.append((directive, read_definition(self._source.body(directive))))
                continue
            found.append((directive, Special.UNDEFINED))
            if directive.keyword == "pragma":  # `pop_macro` may restore any definition, or none
                found.append((directive, Special.UNKNOWN))
        return found

    def redefinitions(self, name: str, offset: int) -> list[str]:
        """List the places that may have set a macro before `offset`, as `path:line`."""
        directives = self._directives_by_macro.get(name, ())
        in_this_file = [f"{self._path}:{directive.line}" for directive in directives if directive.start < offset]
        in_project = [f"{site.path}:{site.line}" for site in self._sites(name) if site.where]
        return in_this_file + in_project

    def may_expand(self, name: str) -> bool:
        """Tell whether anything may give a name a definition that we can read."""
        for spelling, _ in self.macros.spellings(name):
            if spelling in self._directives_by_macro or spelling in self.macros.listed:
                return True
            if self._project.index.is_defined(spelling) or self._project.doubted_sites(spelling):
                return True
        return False

    def at(self, name: str, offset: int, called: bool = False) -> MacroCases:
        """Give each meaning that a macro may have at `offset`, and where.

        `called` says that brackets follow the name, so that it must be defined for the line to compile at all.
        """
        changes = self._changes_of(name)
        changes_before = bisect_left(changes, offset, key=_start_of)
        key = (name, called, changes_before, bisect_left(self._include_starts, offset))
        if key not in self._cases:
            cases = self._from_outside(name, offset, called)
            if changes_before:
                own_cases = self._from_own_lines(name, called, changes[:changes_before], offset)
                for meaning, when in own_cases.items():
                    cases = overlay(cases, when, {meaning: ALWAYS})
            self._cases[key] = cases
        return self._cases[key]

    # The file's own lines

    def _changes_of(self, name: str) -> list[_Change]:
        if name not in self._own_changes:
            changes = []
            for spelling, where in self.macros.spellings(name):
                for directive in self._directives_by_macro.get(spelling, ()):
                    changes.append(_Change(directive, where))
            self._own_changes[name] = sorted(changes, key=_start_of)
        return self._own_changes[name]

    def _from_own_lines(self, name: str, called: bool, changes: list[_Change], offset: int) -> MacroCases:
        """Replay the changes above `offset`. The result has no entry for configurations that compile none of them."""
        history = self._after_each_change.setdefault((name, called), [])
        while len(history) < len(changes):
            index = len(history)
            directive, where = changes[index]
            cases: MacroCases = {}
            if index > 0:
                cases = self._after_includes(name, history[-1], _start_of(changes[index - 1]), directive.start)
            new_cases = self._cases_set_by(name, directive)
            cases = overlay(cases, self._compiled_at(directive.start) & where, new_cases)
            # Set or append: `_compiled_at` may have re-entered this method through another file and added the entry.
            history[index : index + 1] = [cases]
        return self._after_includes(name, history[len(changes) - 1], _start_of(changes[-1]), offset)

    def _cases_set_by(self, name: str, directive: Directive) -> MacroCases:
        if directive.keyword == "define":
            return {read_definition(self._source.body(directive)): ALWAYS}
        if directive.keyword == "undef":
            return {Special.UNDEFINED: ALWAYS}
        return self._unknown_cases(name, "popped", self.directives_before(directive.start))

    def _after_includes(self, name: str, cases: MacroCases, start: int, end: int) -> MacroCases:
        """Narrow the file's own meanings to where they survive the includes between two offsets."""
        includes_at_start = self.includes_before(start)
        includes_at_end = self.includes_before(end)
        if includes_at_start == includes_at_end:
            return cases
        # An include may define what the file undefined, and redefine what something else defines too.
        is_defined_elsewhere = any(site.path != self._path for site in self._sites(name)) or self.macros.get(name)
        is_unchanged = self.unknown(name, "stays", includes_at_start, includes_at_end)
        surviving = dict(cases)
        for meaning in cases:
            if is_defined_elsewhere or meaning is Special.UNDEFINED:
                surviving[meaning] &= is_unchanged
        return surviving

    # The toolchain, the build and other files

    def _unknown_cases(self, *key: str | int) -> MacroCases:
        """Give the cases of a macro that may be undefined or have any value. `key` identifies the deciding unknown."""
        defined = self.unknown(*key)
        return {Special.UNKNOWN: defined, Special.UNDEFINED: ~defined}

    def _sites(self, name: str) -> list[Site]:
        """List the project's lines that may have changed a macro, under any of its spellings."""
        sites = []
        for spelling, where in self.macros.spellings(name):
            for site in self._project.sites(spelling, self._path):
                sites.append(site._replace(where=site.where & where))
        return sites

    def _from_outside(self, name: str, offset: int, called: bool) -> MacroCases:
        """Give the meanings that a macro would have if the file's own lines didn't change it."""
        sites = self._sites(name)
        macro = self.macros.get(name)
        if macro:
            cases = self._from_toolchain(macro, offset)
            # Any of the project's lines may have overridden the toolchain.
            for meaning, where in _by_meaning(sites).items():
                overrides = self.unknown(name, meaning, self.includes_before(offset))
                cases = overlay(cases, where & overrides, {meaning: ALWAYS})
            return cases
        if sites:
            return self._from_project(name, sites, offset, called)
        return self._unknown_cases(name, self.includes_before(offset))

    def _from_project(self, name: str, sites: list[Site], offset: int, called: bool) -> MacroCases:
        """Give the meanings of a macro that the project's other files define."""
        include_count = self.includes_before(offset)
        cases = self._unknown_cases(name, include_count)
        candidates = _by_meaning(sites)
        wanted = Wanted(name)

        surely_defined: Truth = NEVER
        if Special.UNDEFINED not in candidates:
            surely_defined = self.provided(wanted, offset)
        # Where `project_owns` holds, the macro is either undefined or has one of the project's definitions. That is
        # so where an include provides it. It is also assumed, without such an include, for a macro that expands to a
        # version macro and that some header of the project always defines.
        project_owns = surely_defined
        if self._project.is_derived(name):
            by_some_header = NEVER
            for path in {site.path for site in sites}:
                by_some_header |= self._project.provides(path, wanted)
            project_owns |= by_some_header
        if len(candidates) > _MAX_DEFINITIONS:
            cases = overlay(cases, surely_defined, {Special.UNKNOWN: ALWAYS})
            project_owns = NEVER

        # The first candidate is the default, and each later one may replace it: the order of includes decides.
        needs_default = project_owns
        for meaning, where in candidates.items():
            is_in_effect = self.unknown(name, meaning, include_count)
            # Outside `project_owns`, the macro may have any value, which covers this definition too. So the
            # definition needs its own case there only if it can change how a condition is parsed.
            if not _may_be_several_operands(meaning):
                is_in_effect &= project_owns
            cases = overlay(cases, where & (needs_default | is_in_effect), {meaning: ALWAYS})
            needs_default &= ~where
        if called:  # a call of an undefined macro doesn't compile, so that case can be ignored
            return cases
        header_is_missing = project_owns & ~surely_defined & ~self.unknown(name, include_count)
        return overlay(cases, header_is_missing, {Special.UNDEFINED: ALWAYS})

    def _from_toolchain(self, macro: Macro, offset: int) -> MacroCases:
        defined = self._toolchain_defines(macro, offset)
        implying_macro = self.macros.implying(macro)
        if implying_macro:
            defined |= self._toolchain_defines(implying_macro, offset)
        cases = overlay({Special.UNDEFINED: ALWAYS}, defined, {macro: ALWAYS})
        for where, definition in macro.given:
            cases = overlay(cases, where, {definition: ALWAYS})
        # In a file that hipify rewrote, this name stands for another macro.
        hipified = self.macros.space.hipified
        if macro.hipified and hipified:
            cases = overlay(cases, hipified, self._from_toolchain(self.macros[macro.hipified], offset))
        return cases

    def _toolchain_defines(self, macro: Macro, offset: int) -> Truth:
        """Tell where the toolchain or the build has defined a macro by `offset`."""
        uncertain = macro.possible & ~macro.always & self._passes
        if not uncertain:
            return macro.always
        # No include changes a macro that comes from the command line, so one unknown serves the whole file.
        includes = 0 if macro.by_build else self.includes_before(offset)
        defined = self.unknown(macro.name, includes)
        if macro.headers:
            defined |= self.provided(Wanted(headers=macro.headers), offset) & self.macros.trusts_headers(macro)
        return macro.always | (macro.possible & defined)

    # What the includes provide

    @cached_property
    def targets(self) -> list[Target]:
        """What each of `includes` means."""
        targets = []
        for directive in self.includes:
            match = re.match(_INCLUDED_NAME, unsplice(self._source.body(directive)))
            spelling = readable(match[1]) if match else ""  # empty for `#include MACRO`
            targets.append(self._project.includes.resolve(self._path, spelling))
        return targets

    def targets_before(self, offset: int) -> list[Target]:
        """List what the includes above `offset` mean."""
        return self.targets[: bisect_left(self._include_starts, offset)]

    def provided(self, wanted: Wanted, offset: int) -> Truth:
        """Tell where the includes above `offset` have surely provided a macro or header."""
        totals = self._after_each_include.setdefault(wanted, [NEVER])  # `totals[n]` is for the first n includes
        count = bisect_left(self._include_starts, offset)
        if count < len(totals):
            return totals[count]

        headers = [header_node(header) for header in wanted.headers]
        providers = self._project.includes.bits([*headers, *self._project.index.definers(wanted.name)])
        while len(totals) <= count:
            index = len(totals) - 1
            total = totals[index]
            node = self.targets[index].sure
            if node and total != ALWAYS and self._may_provide(node, providers):
                by_header = self._project.provides(node, wanted)
                if by_header:
                    total |= by_header & self._compiled_at(self._include_starts[index])
            # Set or append, because the calls above may have re-entered this method and added the entry already.
            totals[index + 1 : index + 2] = [total]
        return totals[count]

    def _may_provide(self, node: str, providers: int) -> bool:
        """Tell whether a header is or may include one of `providers`, a bitset of nodes of the include graph."""
        graph = self._project.includes
        reached = graph.reach([node])
        if not reached & providers:
            return False
        # In an include cycle, the header may be open already. Its include guard then makes the include do nothing.
        return not reached & graph.bits([self._path])

    def provided_at_end(self, wanted: Wanted) -> Truth:
        """Tell where the whole file, with its own `#define`s, has surely provided a macro or header."""
        total = self.provided(wanted, len(self._source.text))
        guard = self._source.include_guard
        # If the macro is the include guard, its `#define` is skipped when something else has defined it first.
        if guard and guard.directive.name == wanted.name:
            return total
        for directive in self._directives_by_macro.get(wanted.name, ()):
            if directive.keyword == "define":
                total |= self._compiled_at(directive.start)
        return total


def _changed_macro(source: Source, directive: Directive) -> str | None:
    """Name the macro of a `#define`, an `#undef` or a `#pragma pop_macro("NAME")`."""
    if directive.keyword in ("define", "undef"):
        return directive.name
    if directive.name == "pop_macro":
        quoted = re.search(r'"(\w+)"', source.body(directive))
        if quoted:
            return quoted[1]
    return None


def _by_meaning(sites: list[Site]) -> dict[Meaning, int]:
    """Give each different meaning of these sites, and where any of them may give it."""
    meanings: dict[Meaning, int] = {}
    for site in sites:
        meanings[site.meaning] = meanings.get(site.meaning, NEVER) | site.where
    return meanings


def _may_be_several_operands(meaning: Meaning) -> bool:
    """Tell whether a macro may expand to more than one operand, as `a || b` does."""
    if not isinstance(meaning, Definition) or not meaning.body:
        return False
    node = parse(meaning.body)
    return node is None or node.op not in ("()", "literal")
