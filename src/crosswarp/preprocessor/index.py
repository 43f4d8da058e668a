"""A rough, quick look at every file, to tell which few deserve the lexer. It may see too much, but never too little."""

import os
import re
from bisect import bisect_right
from collections.abc import Callable, Container, Iterator, Sequence
from functools import cached_property
from itertools import accumulate

from crosswarp.errors import BadInput
from crosswarp.preprocessor.toolchain_macros import GFX
from crosswarp.sources.files import C_FAMILY

_REST = rb"[^\n]*+(?>(?:(?<=\\)|(?<=\\\r)|(?<=\\ ))\n[^\n]*+)*+"
_COMMENT = rb"/\*(?s:.{0,4096}?)\*/"
_HASH = rb"#(?>[ \t]++|" + _COMMENT + rb"|\\\r?\n)*+"
# A comment before the macro's name may span lines.
_LINE = re.compile(rb"#(?>[ \ta-z]*+" + _COMMENT + rb")*+" + _REST)
_DEFINE = re.compile(_HASH + rb"(?:define|undef|pragma[ \t]+pop_macro)(?>" + _COMMENT + rb"|\W)++(\w++)")
_CONDITION = re.compile(_HASH + rb"(?:el)?if" + _REST)
_NESTING = re.compile(rb"#[ \t]*+(?:(i)f|e(?:l(?:se|if)|(n)dif))")
_INCLUDE = re.compile(_HASH + rb'(?:include(?:_next)?|import)\b[ \t]*+([<"][^>"\n]++)?')
# The usual suffixes and the standard library's headers are left out, for speed alone.
_ODD_INCLUDE = re.compile(rb'include[ \t]*+(?:"|<(?!\w++>))([^">\n]++)(?<!\.h)(?<!\.hpp)(?<!\.cuh)')
_NAMING_MACRO = re.compile(rb'define[ \t]++\w++[ \t]++["<]([\w./+-]+\.\w+)[">]')
_GFX = re.compile(GFX.encode())
_WORDS = bytes(byte if re.match(rb"\w", bytes([byte])) else 32 for byte in range(256))


def _words(text: bytes) -> set[bytes]:
    return set(text.translate(_WORDS).split())


def hash_lines(data: bytes) -> bytes:
    # Most files have their directives at the top, and the last `#` is found far faster than by a pattern.
    last = _LINE.match(data, data.rfind(b"#"))
    return b"\n".join([*_LINE.findall(data, 0, last.end() if last else 0), b"\n"])


def spelled_includes(lines: bytes) -> list[str]:
    """List the distinct includes, each with its opening quote or bracket. A computed one is empty."""
    return [os.fsdecode(spelling) for spelling in dict.fromkeys(_INCLUDE.findall(lines))]


def defined_names(lines: bytes) -> set[str]:
    return {name.decode() for name in _DEFINE.findall(lines)}


class Index:
    def __init__(self, paths: Sequence[str], read: Callable[[str], bytes], selected: Container[str]) -> None:
        """Of `paths` it takes the C family, and any other file that one of those may include, such as an `ops.def`."""
        self.lines: dict[str, bytes] = {}
        """Each file's lines from a `#` on."""
        self.naming_versions: set[str] = set()
        """The selected files that may name a version macro anywhere."""
        self.naming_kernels: set[str] = set()
        """The files that may have the name of a `.cu` or `.hip` file in a string."""
        self.unreadable: dict[str, BadInput] = {}
        others: dict[str, list[str]] = {}
        pending = []
        for path in paths:
            if path.endswith(C_FAMILY):
                pending.append(path)
            else:
                others.setdefault(path.rpartition("/")[2], []).append(path)
        while pending:
            for path in pending:
                try:
                    self.lines[path] = hash_lines(data := read(path))
                    if path in selected and (b"_VER" in data or b"_ARCH__" in self.lines[path]):
                        self.naming_versions.add(path)
                    if b'.cu"' in data or b'.hip"' in data:
                        self.naming_kernels.add(path)
                except BadInput as error:
                    self.unreadable[path] = error
            included = dict.fromkeys(_ODD_INCLUDE.findall(b"".join(self.lines.get(path, b"") for path in pending)))
            pending = [path for name in included for path in others.pop(os.fsdecode(name).rpartition("/")[2], ())]
        self._paths = list(self.lines)
        self._ends = list(accumulate(map(len, self.lines.values())))
        self.all_lines = b"".join(self.lines.values())
        self._included: dict[str, bool] = {}
        self._definers: dict[str, list[str]] = {}
        self._bodies: dict[bytes, set[bytes]] = {}
        self._defines: dict[bytes, list[int]] = {}
        for match in _DEFINE.finditer(self.all_lines):
            self._defines.setdefault(match[1], []).append(match.end())

    def definers(self, name: str) -> list[str]:
        """The files that may define or undefine a macro."""
        if name not in self._definers:
            offsets = self._defines.get(name.encode("latin-1"), ())
            self._definers[name] = list(dict.fromkeys(self._paths[bisect_right(self._ends, at)] for at in offsets))
        return self._definers[name]

    @cached_property
    def included_device_sources(self) -> set[str]:
        """The names of the `.cu` and `.hip` files that something may include."""
        ends = (match.end() - 1 for match in re.finditer(rb'\.(?:cu|hip)[">]', self.all_lines))
        return {os.fsdecode(re.split(rb'[/"<]', self.all_lines[max(end - 256, 0) : end])[-1]) for end in ends}

    def is_included(self, path: str) -> bool:
        """Whether something may include a file of this name."""
        if path not in self._included:
            name = re.escape(os.fsencode(path.rpartition("/")[2]))
            self._included[path] = bool(re.search(name + rb'[">]', self.all_lines))
        return self._included[path]

    def search(self, pattern: bytes) -> list[tuple[str, str]]:
        """Find a pattern in all directives. Each match gives its file, and the word in which it starts."""
        found = []
        for match in re.finditer(pattern, self.all_lines):
            before = re.split(rb"\W", self.all_lines[max(match.start() - 40, 0) : match.start()])[-1]
            path = self._paths[bisect_right(self._ends, match.start())]
            found.append((path, os.fsdecode(before + match[0])))
        return found

    @cached_property
    def quoted_in_macros(self) -> list[str]:
        """The file names that a macro may give to a computed include."""
        return sorted(set(map(os.fsdecode, _NAMING_MACRO.findall(self.all_lines))))

    def is_defined(self, name: str) -> bool:
        return name.encode("latin-1") in self._defines

    def includes(self, path: str) -> list[bytes]:
        """Each with its opening quote or bracket; empty for a computed one."""
        return _INCLUDE.findall(self.lines.get(path, b""))

    def _body_words(self, name: bytes) -> set[bytes]:
        if name not in self._bodies:
            rest = re.compile(_REST)
            bodies = (match[0] for at in self._defines[name] if (match := rest.match(self.all_lines, at)))
            self._bodies[name] = _words(b" ".join(bodies))
        return self._bodies[name]

    def _expansions(self, words: set[bytes]) -> Iterator[set[bytes]]:
        """These words, then those that they may expand to, and so on."""
        seen = set(words)
        while words:
            yield words
            words = set().union(*map(self._body_words, self._defines.keys() & words)) - seen
            seen |= words

    def leads_to(self, words: set[bytes], targets: frozenset[bytes]) -> bool:
        """Whether one of these words is a target or a gfx macro, or may expand to one."""
        return any(not targets.isdisjoint(some) or _GFX.search(b" ".join(some)) for some in self._expansions(words))

    @cached_property
    def tested(self) -> set[bytes]:
        """The words of all conditions."""
        return _words(b" ".join(_CONDITION.findall(self.all_lines)))

    @cached_property
    def _tested_through_macros(self) -> set[bytes]:
        return set().union(*self._expansions(self.tested))

    def may_test(self, name: str) -> bool:
        """Whether any condition may depend on this macro."""
        return name.encode("latin-1") in self._tested_through_macros

    def tests_any(self, prefix: bytes) -> bool:
        """Whether any condition may depend on a macro that starts like this."""
        words = self.tested if prefix in self.all_lines else set()
        return any(word.startswith(prefix) for some in self._expansions(words) for word in some)

    def counts_in_conditions(self, path: str) -> bool:
        """Whether one of the file's conditions may advance `__COUNTER__`."""
        words = _words(b" ".join(_CONDITION.findall(self.lines.get(path, b""))))
        return any(b"__COUNTER__" in some for some in self._expansions(words))

    def deserves_lexing(self, path: str, targets: frozenset[bytes]) -> bool:
        """Whether a condition may depend on one of these macros, or the file's nesting looks broken."""
        lines = self.lines[path]
        if not (nesting := _NESTING.findall(lines)):
            return False
        depth = 0
        for opens, closes in nesting:
            if not (depth or opens):
                return True
            depth += len(opens) - len(closes)
        conditions = b" ".join(_CONDITION.findall(lines))
        cut_short = conditions.count(b"/*") != conditions.count(b"*/")
        return bool(depth) or cut_short or self.leads_to(_words(conditions), targets)
