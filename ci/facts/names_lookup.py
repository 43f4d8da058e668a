"""Looks names up in one release as C++ does: through macros, aliases, base classes and using-directives."""

from enum import Enum, auto

import msgspec

from ci.facts.names_model import Declarations, Entry
from crosswarp.catalog.names import NameKind


class Missing(Enum):
    LACKING = auto()
    UNKNOWN = auto()


class View(msgspec.Struct):
    """Everything that `scope::word` can find."""

    entries: dict[str, Entry]
    doubted: set[str]
    """Words that text which the parser never saw may declare here."""
    is_open: bool
    is_namespace: bool


class Lookup:
    def __init__(self, declarations: Declarations) -> None:
        self.declarations = declarations
        self._views: dict[str, View] = {}
        self.top = self._global_view()

    def find(self, view: View | Missing, word: str) -> Entry | Missing:
        """Look a word up in a scope, which may itself be missing."""
        if isinstance(view, Missing):
            return view
        entry = view.entries.get(word)
        if entry is None:
            # A macro of that name may turn it into anything.
            if view.is_open or word in view.doubted or word in self.declarations.macros:
                return Missing.UNKNOWN
            return Missing.LACKING
        if entry.file is None or not entry.is_public:
            return Missing.UNKNOWN
        if entry.arity_is_known and word in view.doubted and entry.kind is not NameKind.MACRO:
            return msgspec.structs.replace(entry, arity_is_known=False)
        return entry

    def inside(self, found: Entry | Missing) -> View | Missing:
        """Give the scope that follows `name::`."""
        if isinstance(found, Missing):
            return found
        if found.target is None or found.target not in self.declarations.scopes:
            return Missing.UNKNOWN
        return self._view(found.target)

    def _view(self, key: str) -> View:
        if key not in self._views:
            self._views[key] = self._flatten(key, ())
        return self._views[key]

    def _flatten(self, key: str, importers: tuple[str, ...]) -> View:
        scope = self.declarations.scopes.get(key)
        if scope is None:
            return View({}, set(), is_open=True, is_namespace=False)
        view = View({}, self._doubted(key), scope.is_open, scope.is_namespace)
        for imported_key in scope.imports:
            if imported_key in importers:  # two namespaces that use each other
                continue
            imported = self._flatten(imported_key, (*importers, key))
            view.is_open |= imported.is_open
            view.doubted |= imported.doubted
            for word, entry in imported.entries.items():
                view.entries[word] = _joined(view.entries.get(word), entry)
                if imported_key in scope.private_bases:
                    view.entries[word] = msgspec.structs.replace(view.entries[word], is_public=False)
        view.entries.update(scope.entries)  # which hide the imported ones
        return view

    def _doubted(self, key: str) -> set[str]:
        scope = self.declarations.scopes[key]
        last_word = key.rpartition("::")[2]
        words: set[str] = set()
        for file, unseen in self.declarations.unseen.items():
            if file in scope.files:
                words |= unseen.words
            elif scope.is_namespace and (not key or {last_word, "*"} & unseen.namespaces):
                words |= unseen.outer_words
        return words

    def _global_view(self) -> View:
        """Give the global namespace with the macros on top, since they are replaced before any lookup."""
        declared = self._view("")
        view = msgspec.structs.replace(declared, entries=dict(declared.entries))
        for word in self.declarations.macros:
            if word not in self.declarations.undefined:
                view.entries[word] = self._expand(word, declared, ())
            elif word in view.entries:
                view.entries[word] = msgspec.structs.replace(view.entries[word], arity_is_known=False)
        return view

    def _expand(self, word: str, declared: View, expanding: tuple[str, ...]) -> Entry:
        """Describe a macro. One that renames a function or a type counts as that function or type."""
        macro = self.declarations.macros[word]
        meaning = None
        for other in sorted(self.declarations.renames.get(word, ())):
            if other in self.declarations.macros and other not in (word, *expanding):
                entry = self._expand(other, declared, (*expanding, word))
            else:
                entry = declared.entries.get(other, macro)
            meaning = _joined(meaning, entry)
        if meaning is None or meaning.file is None or meaning.kind not in (NameKind.FUNCTION, NameKind.TYPE):
            return macro
        # Under other opt-in macros the name may be a declaration of its own.
        meaning = _joined(meaning, declared.entries.get(word, meaning))
        return msgspec.structs.replace(meaning, file=macro.file)


def _joined(first: Entry | None, second: Entry) -> Entry:
    if first is None:
        return second
    joined = msgspec.structs.replace(first)
    joined.add(second)
    return joined
