"""A tree of files under one matrix. Everything is worked out when it is first asked for."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import TypeVar, cast

from crosswarp.errors import BadInput
from crosswarp.matrix.model import Matrix
from crosswarp.preprocessor.bdd import ALWAYS, NEVER, may, must
from crosswarp.preprocessor.configurations import Space
from crosswarp.preprocessor.doubts import Doubt
from crosswarp.preprocessor.includes import Includes, header_node
from crosswarp.preprocessor.index import Index
from crosswarp.preprocessor.limits import TOO_DEEP
from crosswarp.preprocessor.macro_state import Site, Special, Wanted
from crosswarp.preprocessor.scope import Scope
from crosswarp.preprocessor.source import Source
from crosswarp.preprocessor.toolchain_macros import Macros
from crosswarp.sources import files
from crosswarp.sources.hidden import HiddenFiles

Analysis = TypeVar("Analysis")


class bounded:
    """A context that turns input that is too deep for the stack into BadInput."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is RecursionError:
            raise BadInput(TOO_DEEP) from None


class Project:
    """`named` limits what is reported; definitions always come from all files. `overlay` stands in for files' bytes."""

    def __init__(self, matrix: Matrix, named: Sequence[Path] = (), overlay: Mapping[str, bytes] | None = None) -> None:
        self.matrix, self.root, self.named = matrix, matrix.root.resolve(), named
        self.overlay = overlay or {}
        self.names = names = [files.relative(self.root, path) for path in named]
        self.paths, self.git_refusal = files.listing(self.root)
        self.paths = list(dict.fromkeys(self.paths + files.unlisted(self.root, [*matrix.sources, *names], self.paths)))
        self.selected = files.select(matrix, self.paths, names)
        """The files to report on, in any language."""
        self.doubts: tuple[Doubt, ...] = ()
        """What this view of the project takes as possible. See `doubting`."""
        self._views: dict[tuple[Doubt, ...], Project] = {}
        self._analyses: dict[object, object] = {}
        self._sources: dict[str, Source] = {}
        self._scopes: dict[str, Scope] = {}
        self._sites: dict[tuple[str, str], list[Site]] = {}
        self._provided: dict[tuple[str, Wanted], int] = {}

    def read(self, path: str) -> bytes:
        """Raises BadInput for what is no source text."""
        return self.overlay[path] if path in self.overlay else files.read(self.root, path)

    def read_or_skip(self, path: str) -> bytes:
        """For a look into other files than the one that is judged: a bad one is reported under its own name."""
        with suppress(BadInput):
            return self.read(path)
        return b""

    @cached_property
    def index(self) -> Index:
        return Index(self.paths, self.read, set(self.selected))

    @cached_property
    def space(self) -> Space:
        """Tells torch versions apart only if a condition may depend on them."""
        return Space(self.matrix, torch=lambda: self.index.tests_any(b"TORCH_VERSION_"))

    @cached_property
    def macros(self) -> Macros:
        return Macros(self.space)

    @cached_property
    def includes(self) -> Includes:
        return Includes(self.index, self.macros.headers)

    @cached_property
    def hidden(self) -> HiddenFiles:
        return HiddenFiles(self.root, self.paths)

    def once(self, analysis: Callable[["Project"], Analysis]) -> Analysis:
        """Run an analysis of the whole project on first use, and keep its result."""
        if analysis not in self._analyses:
            self._analyses[analysis] = analysis(self)
        return cast(Analysis, self._analyses[analysis])

    def doubting(self, doubts: tuple[Doubt, ...]) -> "Project":
        """Return a view of the same files in which these doubts may come true."""
        if not doubts:
            return self
        if doubts not in self._views:
            view = self._views[doubts] = copy(self)
            view.index, view.space, view.macros, view.includes = self.index, self.space, self.macros, self.includes
            view.doubts = doubts
            view._scopes, view._sites, view._provided = {}, {}, {}
        return self._views[doubts]

    def doubted_sites(self, name: str) -> list[Site]:
        """List the meanings that only this view's doubts give a macro."""
        found = [site for doubt in self.doubts for doubted, site in doubt.sites if doubted == name]
        if any(doubt.any_macro for doubt in self.doubts) and (self.macros.get(name) or self.index.is_defined(name)):
            found += [Site("", 0, ALWAYS, meaning) for meaning in Special]
        return found

    @cached_property
    def _version_words(self) -> frozenset[bytes]:
        return frozenset(name.encode() for name in self.macros.version_names)

    def may_have_guards(self, path: str) -> bool:
        """False for a C-family file that surely has no version or arch guard, and that looks well formed."""
        return path in self.index.unreadable or self.index.deserves_lexing(path, self._version_words)

    def leads_to_version(self, words: Iterable[str]) -> bool:
        """Whether any of these is a version or arch macro, or may expand to one."""
        return self.index.leads_to({word.encode("latin-1") for word in words}, self._version_words)

    def is_derived(self, name: str) -> bool:
        return not self.macros.get(name) and self.leads_to_version([name])

    def scope(self, path: str) -> Scope:
        """Raises BadInput. Use it, and what it returns, within `bounded()`."""
        if path not in self._scopes:
            if path not in self._sources:
                self._sources[path] = Source(self.read(path))
            self._scopes[path] = Scope(self, path, self._sources[path])
        return self._scopes[path]

    def release(self, path: str) -> None:
        """Frees what was worked out for a file. Its old scope, and the truths from that, must not be used again."""
        if scope := self._scopes.get(path):
            scope.logic.close()
            self._scopes[path] = Scope(self, path, scope.source)

    def sites(self, name: str, seen_from: str) -> list[Site]:
        """The `#define`s and `#undef`s of a macro that may have been read before a file, or through its includes."""
        found = self.doubted_sites(name)
        for path in self.index.definers(name):
            if not path.endswith(files.COMPILED) or (path != seen_from and self._are_linked(path, seen_from)):
                found += self.sites_in(path, name) if path != seen_from or self._may_repeat(path) else []
        return found

    def _may_repeat(self, path: str) -> bool:
        return not self.scope(path).source.is_read_once

    def _are_linked(self, one: str, other: str) -> bool:
        # Two sources that a third includes, as in a unity build, see each other's macros.
        if self.index.is_included(one) and self.index.is_included(other):
            return True
        graph = self.includes
        return bool(graph.reach([one]) & graph.bits([other]) or graph.reach([other]) & graph.bits([one]))

    def sites_in(self, path: str, name: str) -> list[Site]:
        if (path, name) not in self._sites:
            # This is the answer while it is being worked out, and if the file can't be read.
            self._sites[path, name] = [Site(path, 1, ALWAYS, meaning) for meaning in Special]
            with suppress(BadInput):
                scope = self.scope(path)
                self._sites[path, name] = [
                    Site(path, directive.line, may(scope.compiled_at(directive.start)), meaning)
                    for directive, meaning in scope.meanings.changes(name)
                ]
        return self._sites[path, name]

    def provides(self, node: str, wanted: Wanted) -> int:
        """Where a header, once included, has surely defined the wanted macro or included a wanted header."""
        if node.startswith("<"):
            if any(node.strip("<>") in doubt.stand_ins for doubt in self.doubts):
                return NEVER
            return ALWAYS if node in map(header_node, wanted.headers) else NEVER
        if (node, wanted) not in self._provided:
            self._provided[node, wanted] = NEVER
            with suppress(BadInput):
                scope = self.scope(node)
                # Two headers with one include guard: whichever comes second is skipped.
                guard = scope.source.include_guard
                if not guard or self.index.definers(guard.directive.name) == [node]:
                    self._provided[node, wanted] = must(scope.meanings.provided_at_end(wanted))
        return self._provided[node, wanted]
