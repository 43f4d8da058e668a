"""What was read from one release's headers."""

import msgspec

from crosswarp.catalog.names import NameKind


class Entry(msgspec.Struct, array_like=True):
    """All the declarations of one word in one scope."""

    kind: NameKind
    file: str | None
    """The first of the product's headers that declares it. None if only another library's do."""
    is_public: bool = True
    counts: set[int] = set()
    at_least: int | None = None
    arity_is_known: bool = False
    target: str | None = None
    """The scope that `word::` looks into."""
    deprecation: str | None = None

    def add(self, other: "Entry") -> None:
        """Take in another declaration of the same word."""
        if self.file is None and other.file is not None:
            self.file = other.file
            self.kind = other.kind
        self.is_public |= other.is_public
        self.counts = self.counts | other.counts
        if other.at_least is not None and (self.at_least is None or other.at_least < self.at_least):
            self.at_least = other.at_least
        self.arity_is_known &= other.arity_is_known
        self.target = self.target or other.target
        self.deprecation = self.deprecation or other.deprecation


class Scope(msgspec.Struct, array_like=True):
    """A namespace, an enum, or a class with all its specializations."""

    is_namespace: bool
    entries: dict[str, Entry] = {}
    imports: list[str] = []
    """Its base classes, or the namespaces that it uses."""
    private_bases: set[str] = set()
    files: set[str] = set()
    """The headers that define it, if it is no namespace."""
    is_open: bool = False
    """It may have members that weren't seen, as a class does whose base depends on a template argument."""

    def add(self, word: str, entry: Entry) -> None:
        if word in self.entries:
            self.entries[word].add(entry)
        else:
            self.entries[word] = msgspec.structs.replace(entry)


class Unseen(msgspec.Struct, array_like=True):
    """The part of one header that the parser never read, or read with an error."""

    words: set[str]
    """The words that it might declare."""
    outer_words: set[str]
    """Those that are outside every class and function, and so might be declared in a namespace."""
    namespaces: set[str]
    """The last word of each namespace that the header opens. `*` is one that a macro opens."""


class Declarations(msgspec.Struct):
    scopes: dict[str, Scope] = {}
    """By qualified name. The global namespace is the empty string."""
    macros: dict[str, Entry] = {}
    renames: dict[str, set[str]] = {}
    """For a macro that stands for another name, those names."""
    undefined: set[str] = set()
    """The macros that some header takes back with `#undef` or `#pragma pop_macro`."""
    unseen: dict[str, Unseen] = {}
    public_header: dict[str, str] = {}
    """For each header that was reached, the one that a user includes to get it."""
    listed: list[str] = []
    covers: tuple[str, ...] = ()
    errors: list[str] = []
