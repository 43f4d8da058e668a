"""Which releases of CUDA, ROCm and torch declare a name, and with how many arguments.

`python -m ci.facts.names` writes the files in declared/. Each product has one table: a first line with the releases
that were read, then one line for each name, sorted by the name's last word. A lookup is a binary search in the mapped
file, so nothing is decoded until it is asked for. The tables are plain text so that a refresh can be read as a diff.

A set of releases is written as runs, such as `11.8-12.3,13.0-`. A run holds only releases that were read, and an open
one goes on to the newest of those, so a new release changes only the lines of the names that it changed.
"""

import functools
import mmap
from collections.abc import Set
from enum import StrEnum
from pathlib import Path

import msgspec

from crosswarp.versions import Version

FOLDER = Path(__file__).with_name("declared")
CHANGING_WORDS = "changing-words.txt"


class Product(StrEnum):
    CUDA = "cuda"
    ROCM = "rocm"
    TORCH = "torch"


class NameKind(StrEnum):
    FUNCTION = "function"
    TYPE = "type"
    MEMBER = "member"
    """A field or a method."""
    ENUMERATOR = "enumerator"
    VARIABLE = "variable"
    MACRO = "macro"
    NAMESPACE = "namespace"
    HEADER = "header"


class Arity(msgspec.Struct, frozen=True):
    """The numbers of arguments that a name's overloads take between them, in some releases."""

    releases: tuple[Version, ...]
    counts: frozenset[int]
    at_least: int | None = None
    """A variadic overload takes this many, or more."""


class Name(msgspec.Struct, frozen=True):
    """What is known of one name. A release that is in neither `having` nor `lacking` is unknown."""

    product: Product
    name: str
    """As users write it: fully qualified, with no inline namespaces. A header has its spelling in an `#include`."""
    kind: NameKind
    having: tuple[Version, ...]
    """The releases that declare it, oldest first, if only for some archs or under an opt-in macro."""
    lacking: tuple[Version, ...]
    """The releases whose headers were read and don't declare it."""
    header: str | None = None
    """The public header to include."""
    replacement: str | None = None
    """The name that its deprecation message points to."""
    arities: tuple[Arity, ...] = ()
    published: tuple[Version, ...] = ()
    """The releases in `having` and `lacking` that are known from the vendor's table, as no headers could be had."""

    def takes(self, release: Version, argument_count: int) -> bool | None:
        """Tell whether a release accepts a call with this many arguments. None is unknown, or not callable."""
        for arity in self.arities:
            if release.release not in arity.releases:
                continue
            if arity.at_least is not None and argument_count >= arity.at_least:
                return True
            return argument_count in arity.counts
        return None


@functools.cache
def changing_words() -> Set[bytes]:
    """Give the last word of each name, headers aside, that some release lacks or takes other arguments for."""
    return frozenset((FOLDER / CHANGING_WORDS).read_bytes().split())


def ending_in(word: str, products: tuple[Product, ...] = tuple(Product)) -> list[Name]:
    """Give the names of these products whose last word is `word`, headers aside."""
    return [name for name in _filed_under(word, products) if name.kind is not NameKind.HEADER]


def header(path: str, products: tuple[Product, ...] = tuple(Product)) -> list[Name]:
    """Give the headers that `#include <path>` means, one for each of these products that has ever had it."""
    return [name for name in _filed_under(path, products) if name.kind is NameKind.HEADER]


def find(name: str) -> list[Name]:
    """Give what each product knows of a fully qualified name, or of a header."""
    name = name.removeprefix("::")
    word = name.rpartition("::")[2]
    return [found for found in _filed_under(word) if found.name == name]


def releases(product: Product) -> tuple[Version, ...]:
    """Give the releases that there are facts about, oldest first."""
    return _table(product).releases


def every_name(product: Product) -> list[Name]:
    """Decode a product's whole table, which takes about a second."""
    return _table(product).every_name()


@functools.cache
def _filed_under(word: str, products: tuple[Product, ...] = tuple(Product)) -> tuple[Name, ...]:
    found = []
    for product in products:
        found += _table(product).filed_under(word)
    return tuple(found)


@functools.cache
def _table(product: Product) -> "Table":
    return Table(product, FOLDER / f"{product}.tsv")


class Table:
    """One product's file."""

    def __init__(self, product: Product, path: Path) -> None:
        self.product = product
        with path.open("rb") as file:
            self._text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        title = self._line_at(0)
        self._first_row = len(title) + 1
        self.releases = tuple(Version.parse(release) for release in title.decode().split()[1:])
        self._decoded_runs: dict[str, tuple[Version, ...]] = {"": ()}

    def filed_under(self, word: str) -> list[Name]:
        """Decode the rows whose first column is `word`."""
        key = word.encode(errors="replace") + b"\t"
        # Both bounds are always the start of a row.
        low = self._first_row
        high = len(self._text)
        while low < high:
            start = self._text.rfind(b"\n", 0, (low + high) // 2) + 1
            row = self._line_at(start)
            if row < key:
                low = start + len(row) + 1
            else:
                high = start

        found = []
        while low < len(self._text):
            row = self._line_at(low)
            if not row.startswith(key):
                break
            found.append(self._decode(row))
            low += len(row) + 1
        return found

    def every_name(self) -> list[Name]:
        return [self._decode(row) for row in self._text[self._first_row :].splitlines()]

    def _line_at(self, start: int) -> bytes:
        return self._text[start : self._text.find(b"\n", start)]

    def _decode(self, row: bytes) -> Name:
        columns = row.decode().split("\t")
        columns += [""] * (9 - len(columns))  # empty columns at the end of a row are left out
        word, scope, kind, having, lacking, include, arities, replacement, published = columns
        return Name(
            product=self.product,
            name=f"{scope}::{word}".removeprefix("::"),
            kind=NameKind(kind),
            having=self._runs(having),
            lacking=self._runs(lacking),
            header=include or None,
            replacement=replacement or None,
            arities=tuple(self._arity(part) for part in arities.split()),
            published=self._runs(published),
        )

    def _arity(self, text: str) -> Arity:
        """Read `11.8-12.9=2,3,5+`: in those releases it takes two arguments, three, or five and more."""
        runs, _, numbers = text.partition("=")
        counts = set()
        at_least = None
        for number in numbers.split(","):
            if number.endswith("+"):
                at_least = int(number[:-1])
            else:
                counts.add(int(number))
        return Arity(self._runs(runs), frozenset(counts), at_least)

    def _runs(self, text: str) -> tuple[Version, ...]:
        if text not in self._decoded_runs:
            found: list[Version] = []
            for run in text.split(","):
                first, dash, last = run.partition("-")
                start = self.releases.index(Version.parse(first))
                if last:
                    found += self.releases[start : self.releases.index(Version.parse(last)) + 1]
                elif dash:
                    found += self.releases[start:]
                else:
                    found.append(self.releases[start])
            self._decoded_runs[text] = tuple(found)
        return self._decoded_runs[text]
