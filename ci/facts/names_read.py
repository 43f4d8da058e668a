"""Reads one release: its declarations, its macros, and the text that the parser never saw.

The last is what keeps "lacking" honest. A word in a branch that no pass took, in a header that no pass reached or in
one with a parse error may be declared there, so the release is unknown for it.
"""

import os
import re
from collections import defaultdict

from clang.cindex import Cursor, CursorKind, Diagnostic, TranslationUnit  # type: ignore[import-untyped]

from ci.facts import names_libclang as libclang
from ci.facts.names_model import Declarations, Entry, Unseen
from ci.facts.names_sources import Source
from ci.facts.names_walk import Walker
from crosswarp.catalog.names import NameKind

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
# A word after `.`, `->` or `::` is a use, except in a using-declaration.
_UNQUALIFIED_WORD = re.compile(r"(?<![\w.])(?<!->)(?<!::)[A-Za-z_]\w*")
_USING = re.compile(r"\busing\s[^;=]*::(\w+)\s*;")
_NOT_A_DECLARATION = re.compile(r"^[ \t]*#[ \t]*(?!define)\w+.*", re.MULTILINE)
_NAMESPACE = re.compile(r"\bnamespace\s+(?:\w+::)*(\w+)")
_NAMESPACE_MACRO = re.compile(r"NAMESPACE_BEGIN|BEGIN_NAMESPACE")
_OPENS_NO_BODY = re.compile(r"\b(namespace|enum)\b|\bextern\s*(#.*\s*)*$")
_DEFINE = re.compile(r"#\s*define\s+(\w+)")
_UNDEF = re.compile(r'[ \t]*#[ \t]*(?:undef[ \t]+|pragma[ \t]+pop_macro\(")(\w+)')
_IF_NOT_DEFINED = re.compile(r"\s*#\s*(?:ifndef\s+|if\s+!\s*defined\s*\(\s*)(\w+)\s*\)?\s*")
# Branches for the vendor's own build and for its documentation, which no user's compiler takes.
_NEVER_TAKEN = re.compile(
    r"\s*#\s*if(def)?\s+(defined\s*)?\(?\s*(0|__CUDA_API_VERSION_INTERNAL|__DOXYGEN_ONLY__|_CCCL_DOXYGEN_INVOKED)\s*\)?\s*"
)
_FUNCTION_LIKE = re.compile(r"\w+\(([^)]*)\)")
# `#define cuCtxCreate cuCtxCreate_v2`, or `#define cuMemcpy __CUDA_API_PTDS(cuMemcpy_v2)`.
_RENAME = re.compile(r"\w+\s+(?:([A-Za-z_]\w*)|__\w+_PT(?:DS|SZ)\(\s*(\w+)\s*\))")
_INCLUDE_GUARD = re.compile(r"\w*_(H|HPP|CUH|INL|INCLUDED)_*(\s+1)?", re.IGNORECASE)


def read(source: Source) -> Declarations:
    """Parse a release in each of its passes, and join what they declare."""
    reader = _Reader(source)
    for one_pass in source.passes:
        reader.add(libclang.parse(one_pass.includes, one_pass.flags, source.folders + source.other_folders))
    return reader.finish()


class _Reader:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.found = Declarations(listed=source.listed, covers=source.covers)
        self.spellings = {str(path): name for name, path in source.files.items()}
        self.includes: dict[str, set[str]] = defaultdict(set)
        # For each header that was reached, the lines that every pass so far left out.
        self.skipped: dict[str, set[int]] = {}
        self.never_taken: dict[str, set[int]] = defaultdict(set)
        self.broken: set[str] = set()
        self._bytes: dict[str, bytes] = {}

    def add(self, unit: TranslationUnit) -> None:
        reached = set()
        declarations = []
        for cursor in libclang.children(unit.cursor):
            if cursor.kind == CursorKind.MACRO_DEFINITION:
                self._add_macro(cursor)
            elif cursor.kind == CursorKind.INCLUSION_DIRECTIVE:
                reached.add(self._add_include(cursor))
            else:
                declarations.append(cursor)
        Walker(self.found.scopes, self._file_of).walk_namespace(declarations, "")
        self._add_skipped(unit, {name for name in reached if name})

        for diagnostic in unit.diagnostics:
            if diagnostic.severity >= Diagnostic.Error:
                self.found.errors.append(diagnostic.format())
                place = diagnostic.location.file
                if place and (name := self._spelling(place.name)):
                    self.broken.add(name)

    def finish(self) -> Declarations:
        for name in self.source.files:
            self._add_unseen(name)
        self._choose_public_headers()
        return self.found

    def _spelling(self, path: str) -> str | None:
        return self.spellings.get(path) or self.spellings.get(os.path.normpath(path))

    def _file_of(self, cursor: Cursor) -> str | None:
        file = cursor.location.file
        return self._spelling(file.name) if file else None

    def _content(self, name: str) -> bytes:
        if name not in self._bytes:
            self._bytes[name] = self.source.files[name].read_bytes()
        return self._bytes[name]

    def _add_include(self, cursor: Cursor) -> str | None:
        included = libclang.included_file(cursor)
        name = self._spelling(included) if included else None
        includer = self._file_of(cursor)
        if name and includer:
            self.includes[includer].add(name)
        return name

    def _add_macro(self, cursor: Cursor) -> None:
        word = cursor.spelling
        file = self._file_of(cursor)
        entry = Entry(NameKind.MACRO, file)
        if file:
            extent = cursor.extent
            text = self._content(file)[extent.start.offset : extent.end.offset].decode("latin-1")
            text = _COMMENT_OR_STRING.sub("0", text.replace("\\\n", " "))
            entry.is_public = not _INCLUDE_GUARD.fullmatch(text)
            if call := _FUNCTION_LIKE.match(text):
                _count_macro_arguments(call[1], entry)
            elif rename := _RENAME.fullmatch(text):
                self.found.renames.setdefault(word, set()).add(rename[1] or rename[2])
        if word in self.found.macros:
            self.found.macros[word].add(entry)
        else:
            self.found.macros[word] = entry

    def _add_skipped(self, unit: TranslationUnit, reached: set[str]) -> None:
        skipped: dict[str, set[int]] = {name: set() for name in reached}
        for path, first, last in libclang.skipped_ranges(unit):
            name = self._spelling(path)
            if name not in skipped:
                continue
            condition = self._content(name).split(b"\n", first)[first - 1].decode("latin-1")
            condition = _COMMENT_OR_STRING.sub("", condition)
            if _NEVER_TAKEN.fullmatch(condition):
                self.never_taken[name].update(range(first, last))
            elif not self._is_include_guard(name, condition):
                skipped[name].update(range(first, last))
        for name, lines in skipped.items():
            self.skipped[name] = self.skipped.get(name, lines) & lines

    def _is_include_guard(self, name: str, condition: str) -> bool:
        """Tell whether a condition only skips a header's second inclusion."""
        tested = _IF_NOT_DEFINED.fullmatch(condition)
        macro = self.found.macros.get(tested[1]) if tested else None
        return bool(macro and macro.file == name and not macro.is_public)

    def _add_unseen(self, name: str) -> None:
        written = self._content(name).decode("latin-1")
        text = _COMMENT_OR_STRING.sub(_blank, written)
        lines = text.split("\n")
        unseen = []
        for index, line in enumerate(written.split("\n")):
            if index + 1 in self.never_taken[name]:
                continue
            was_read = name in self.skipped and index + 1 not in self.skipped[name]
            if name in self.skipped and (undef := _UNDEF.match(line)):
                self.found.undefined.add(undef[1])
            if not was_read or name in self.broken:
                unseen.append(index)

        words = _declarable_words("\n".join(lines[index] for index in unseen))
        if not words:
            return
        outer_lines = _without_bodies(text).split("\n")
        outer_words = _declarable_words("\n".join(outer_lines[index] for index in unseen))
        # A macro has no scope, wherever it is defined.
        outer_words.update(_DEFINE.findall("\n".join(lines[index] for index in unseen)))
        namespaces = set(_NAMESPACE.findall(text))
        if _NAMESPACE_MACRO.search(text):
            namespaces.add("*")
        self.found.unseen[name] = Unseen(words, outer_words, namespaces)

    def _choose_public_headers(self) -> None:
        """Say which public header a user includes to get each header that was reached."""
        public = []
        for one_pass in self.source.passes:
            public += [name for name in one_pass.includes if name in self.source.files and name not in public]
        chosen = self.found.public_header
        # In a folder a public header stands alone, as cub/block/block_scan.cuh does. Outside one, it is a part.
        for name in public:
            if "/" in name:
                chosen[name] = name
        visited: set[str] = set()
        for root in public:
            waiting = [root]
            while waiting:
                name = waiting.pop()
                if name not in visited:
                    visited.add(name)
                    chosen.setdefault(name, root)
                    # What a public header includes is its own to claim.
                    waiting += [other for other in self.includes[name] if other not in public]


def _declarable_words(text: str) -> set[str]:
    text = _NOT_A_DECLARATION.sub("", text)
    return {*_UNQUALIFIED_WORD.findall(text), *_USING.findall(text)}


def _without_bodies(text: str) -> str:
    """Blank what is inside classes and functions. If the braces don't pair up, as under some `#if`s, blank nothing."""
    kept = []
    is_body: list[bool] = []
    position = 0
    for brace in re.finditer(r"[{}]", text):
        before = text[position : brace.start()]
        position = brace.end()
        if any(is_body):
            kept.append("\n" * before.count("\n"))
        else:
            kept.append(before + ";")
        if brace[0] == "{":
            is_body.append(not _OPENS_NO_BODY.search(before.rpartition(";")[2]))
        elif is_body:
            is_body.pop()
        else:
            return text
    if is_body:
        return text
    return "".join(kept) + text[position:]


def _blank(match: re.Match[str]) -> str:
    """Replace a comment or a string, and keep the line numbers."""
    return " " + "\n" * match[0].count("\n")


def _count_macro_arguments(parameter_list: str, entry: Entry) -> None:
    parameters = [parameter.strip() for parameter in parameter_list.split(",") if parameter.strip()]
    entry.arity_is_known = True
    if parameters and parameters[-1].endswith("..."):
        entry.at_least = len(parameters) - 1
    else:
        entry.counts = {len(parameters)}
    # `F()` passes one empty argument.
    if entry.counts == {1}:
        entry.counts.add(0)
    if entry.at_least == 1:
        entry.at_least = 0
