"""Compares the releases of one product: every name that any of them declares is looked up in all of them."""

import re
from collections import defaultdict
from collections.abc import Iterator

from ci.facts.names_lookup import Lookup, Missing, View
from ci.facts.names_model import Declarations, Entry
from crosswarp.catalog.names import Arity, Name, NameKind, Product
from crosswarp.versions import Version

_MAX_DEPTH = 6
# The vendors' own business. Extensions do use torch's `detail` and `impl`, so those stay.
_PRIVATE_WORD = re.compile(
    r"final|_keys|_[A-Z].*|cu\w+_pt(ds|sz)|__internal_.*|__(cudaCDP\d|nv_internal|ocml_|ockl_|llvm_).*"
)
_PRIVATE_NAMESPACE = re.compile(r"(.*_)?(detail|details|internal|impl)|_.*")
_NOT_THE_PRODUCTS = re.compile(
    r"std|cuda|nv|thrust::cub|pybind11|py|fmt|caffe2|libkineto|detail"  # others' namespaces, which its headers add to
    r"|_?Py[A-Z_].*|PYTHONCAPI.*"  # Python's own, which torch supplies to older Pythons
    r"|hip_api_(data|id).*|HIP_API_ID_.*|INIT_.*_CB_ARGS_DATA"  # HIP's tables for profilers
)
# These classes' members change in most releases, and have such common names as `stream` and `num_items`.
_CUB_INTERNALS = re.compile(r"cub/(agent|device/dispatch|\w+/specializations)/")
_SUGGESTION = re.compile(r"\b(?:[Uu]se|in favor of|replaced (?:by|with))\s+[`'\"]?(?:::)?([A-Za-z_][\w:]*\w)")
_VERSION_SUFFIX = re.compile(r"_v\d$")


def compare(product: Product, releases: dict[Version, Declarations]) -> list[Name]:
    comparison = _Comparison(product, releases)
    tops: list[View | Missing] = [lookup.top for lookup in comparison.lookups]
    return [*comparison.names_in("", tops), *comparison.headers()]


class _Comparison:
    def __init__(self, product: Product, releases: dict[Version, Declarations]) -> None:
        self.product = product
        self.releases = releases
        self.lookups = [Lookup(declarations) for declarations in releases.values()]

    def names_in(self, scope: str, views: list[View | Missing]) -> Iterator[Name]:
        """Give the names in a scope and below it. `views` has that scope in each release."""
        words: set[str] = set()
        for view in views:
            if isinstance(view, View):
                words.update(view.entries)

        for word in sorted(words):
            name = f"{scope}::{word}".removeprefix("::")
            if _PRIVATE_WORD.fullmatch(word) or _NOT_THE_PRODUCTS.fullmatch(name):
                continue
            if scope.endswith(f"::{word}") and not _is_namespace(views):  # an inherited constructor
                continue
            found = [lookup.find(view, word) for lookup, view in zip(self.lookups, views, strict=True)]
            entries = [entry for entry in found if isinstance(entry, Entry)]
            if not entries or self._is_private_namespace(word, entries[-1]):
                continue
            fact = self._fact(name, found)
            yield fact
            if self._is_worth_entering(name, entries, views):
                inner = [lookup.inside(entry) for lookup, entry in zip(self.lookups, found, strict=True)]
                yield from self.names_in(name, self._where_known(inner, fact))

    def headers(self) -> Iterator[Name]:
        having = defaultdict(list)
        for release, declarations in self.releases.items():
            for path in declarations.listed:
                having[path].append(release)
        for path, releases in having.items():
            lacking = []
            for release, declarations in self.releases.items():
                if release not in releases and path.startswith(declarations.covers):
                    lacking.append(release)
            yield Name(self.product, path, NameKind.HEADER, tuple(releases), tuple(lacking))

    def _where_known(self, views: list[View | Missing], scope: Name) -> list[View | Missing]:
        """Keep a scope's members from counting as lacking where the scope itself doesn't."""
        known = []
        for release, view in zip(self.releases, views, strict=True):
            known.append(view if release in scope.having or release in scope.lacking else Missing.UNKNOWN)
        return known

    def _is_private_namespace(self, word: str, entry: Entry) -> bool:
        if self.product is Product.TORCH or entry.kind is not NameKind.NAMESPACE:
            return False
        return bool(_PRIVATE_NAMESPACE.fullmatch(word))

    def _is_worth_entering(self, name: str, entries: list[Entry], views: list[View | Missing]) -> bool:
        """Tell whether to list the members of a name. Through every alias, they would be listed without end."""
        targets = {entry.target for entry in entries if entry.target}
        if not targets or name.count("::") >= _MAX_DEPTH:
            return False
        if _CUB_INTERNALS.match(entries[-1].file or "") and entries[-1].kind is NameKind.TYPE:
            return False
        if name in targets or entries[-1].kind is NameKind.MEMBER:
            return True
        if not _is_namespace(views):
            return False
        if self.product is not Product.TORCH:
            return True
        # torch:: has all of at::, which has all of c10::. Only enums and some namespaces are written all three ways.
        if entries[-1].kind is NameKind.NAMESPACE:
            return name.startswith("at::") or name == "torch::indexing"
        return any(self._is_enum(target) for target in targets)

    def _is_enum(self, key: str) -> bool:
        for declarations in self.releases.values():
            scope = declarations.scopes.get(key)
            if scope and scope.entries:
                return all(entry.kind is NameKind.ENUMERATOR for entry in scope.entries.values())
        return False

    def _fact(self, name: str, found: list[Entry | Missing]) -> Name:
        having = {}
        for release, entry in zip(self.releases, found, strict=True):
            if isinstance(entry, Entry):
                having[release] = entry
        headers = []
        for release, entry in having.items():
            if header := _public_header(name, entry, self.releases[release]):
                headers.append(header)

        lacking = []
        for (release, declarations), entry in zip(self.releases.items(), found, strict=True):
            # Of a library that a release's packages don't have, nothing is known.
            if entry is Missing.LACKING and all(header.startswith(declarations.covers) for header in headers):
                lacking.append(release)

        entries = list(having.values())
        return Name(
            product=self.product,
            name=name,
            kind=entries[-1].kind,
            having=tuple(having),
            lacking=tuple(lacking),
            header=self._most_portable(headers, list(having)),
            replacement=self._replacement(name, entries, was_removed=found[-1] is Missing.LACKING),
            arities=_arities(having),
        )

    def _most_portable(self, headers: list[str], releases: list[Version]) -> str | None:
        """Choose the newest header that all the releases have, since a moved name's old header still includes it."""
        for header in reversed(headers):
            if all(header in self.releases[release].public_header for release in releases):
                return header
        return headers[-1] if headers else None

    def _replacement(self, name: str, entries: list[Entry], *, was_removed: bool) -> str | None:
        newest = self.lookups[-1].top.entries
        unversioned = _VERSION_SUFFIX.sub("", name)
        if was_removed and unversioned != name and unversioned in newest:
            return unversioned
        # A message on one overload doesn't speak for a function that is still there.
        if not was_removed and entries[-1].arity_is_known:
            return None
        suggestion = _SUGGESTION.search(entries[-1].deprecation or "")
        # Only a name is kept, and no ordinary word that follows "use".
        if suggestion and suggestion[1] != name and ("::" in suggestion[1] or suggestion[1] in newest):
            return suggestion[1]
        return None


def _is_namespace(views: list[View | Missing]) -> bool:
    return any(isinstance(view, View) and view.is_namespace for view in views)


def _public_header(name: str, entry: Entry, declarations: Declarations) -> str | None:
    file = entry.file or ""
    scope = declarations.scopes.get(name)
    if scope and scope.files and file not in scope.files:  # the first mention was a forward declaration
        file = min(scope.files)
    return declarations.public_header.get(file)


def _arities(having: dict[Version, Entry]) -> tuple[Arity, ...]:
    groups = defaultdict(list)
    for release, entry in having.items():
        if not entry.arity_is_known:
            continue
        counts = set(entry.counts)
        at_least = entry.at_least
        if at_least is not None:
            # One spelling for each set of counts: "1, or 2 and more" is "1 and more".
            while at_least - 1 in counts:
                at_least -= 1
            counts = {count for count in counts if count < at_least}
        groups[frozenset(counts), at_least].append(release)
    return tuple(Arity(tuple(releases), counts, at_least) for (counts, at_least), releases in groups.items())
