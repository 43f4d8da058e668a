"""Finds a word in all of a project's C-family files: where the project uses it, and where it declares it."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from crosswarp.errors import BadInput
from crosswarp.preprocessor import Code, Project, code_of
from crosswarp.rules.declarations import is_declaration

_BEFORE_SCOPE_NAME = re.compile(rb"\b(?:namespace|struct|class)\s+(?:\w+(?:::|\s+))*$")
_WORD = re.compile(r"\b\w+")


class Mentions:
    """Get it with `Project.cached`. The files are read at the first question, which most runs never ask."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._paths = list(project.index.lines)
        self._files_by_word: dict[str, list[str]] = {}
        self._files_by_scope: dict[str, dict[str, bytes]] = {}
        self._declarations: dict[tuple[str, str], list[tuple[str, int]]] = {}

    @cached_property
    def _joined(self) -> tuple[bytearray, list[int]]:
        """All files in one piece, which one search covers, and the offset at which each ends."""
        joined = bytearray()
        ends = []
        for path in self._paths:
            joined += self._project.read_or_skip(path)
            joined += b"\n"
            ends.append(len(joined))
        return joined, ends

    def files_with(self, text: str) -> list[str]:
        """List the files that hold a text, if only in a comment or as part of a word."""
        if text not in self._files_by_word:
            joined, ends = self._joined
            wanted = text.encode("latin-1")
            paths = []
            position = joined.find(wanted)
            while position >= 0:
                index = bisect_right(ends, position)
                paths.append(self._paths[index])
                position = joined.find(wanted, ends[index])
            self._files_by_word[text] = paths
        return self._files_by_word[text]

    def uses(self, word: str) -> Iterator[tuple[str, int]]:
        """Yield the path and offset of each use of a word in code, or in the body of another macro."""
        for path, code, match in self._matches(word, self.files_with(word)):
            directive = code.directive_at(match.start())
            if directive is None or (directive.keyword == "define" and directive.name != word):
                yield path, match.start()

    def declarations(self, word: str, scope: str = "") -> list[tuple[str, int]]:
        """List the path and offset of each `#define` of a word, and of each place that seems to declare it.

        With a `scope`, a declaration counts only in a file that opens a namespace or class of that name.
        """
        if (word, scope) not in self._declarations:
            if scope:
                paths = [path for path, data in self._files_opening(scope).items() if word.encode() in data]
            else:
                paths = self.files_with(word)
            found = []
            for path, code, match in self._matches(word, paths):
                if declares(code, match):
                    found.append((path, match.start()))
            self._declarations[word, scope] = found
        return self._declarations[word, scope]

    def _files_opening(self, scope: str) -> dict[str, bytes]:
        if scope not in self._files_by_scope:
            contents = {path: self._project.read_or_skip(path) for path in self.files_with(scope)}
            opening = {path: data for path, data in contents.items() if _opens_scope(data, scope)}
            self._files_by_scope[scope] = opening
        return self._files_by_scope[scope]

    def _matches(self, word: str, paths: list[str]) -> Iterator[tuple[str, Code, re.Match[str]]]:
        for path in paths:
            with suppress(BadInput):  # an unreadable file is reported when it is checked itself
                code = code_of(self._project.scope(path).source)
                for match in word_matches(code.text, word):
                    yield path, code, match


def _opens_scope(data: bytes, scope: str) -> bool:
    name = scope.encode()
    if name.upper() + b"_NAMESPACE_BEGIN" in data:
        return True
    # The search starts at the name, which is quick to find, and then looks back for the keyword.
    for head in re.finditer(name + rb"\b(?:::\w+)*\s*(?:final\s*)?(?::[^:;{][^;{]*)?\{", data):
        if _BEFORE_SCOPE_NAME.search(data, max(head.start() - 80, 0), head.start()):
            return True
    return False


def word_matches(text: str, word: str) -> Iterator[re.Match[str]]:
    """Find a whole word in a text. This is much quicker than compiling a regex for it."""
    position = text.find(word)
    while position >= 0:
        match = _WORD.match(text, position)
        if match and match[0] == word:
            yield match
        position = text.find(word, position + len(word))


def declares(code: Code, word: re.Match[str]) -> bool:
    """Tell whether a word is being defined as a macro, or seems to be declared."""
    directive = code.directive_at(word.start())
    if directive is None:
        return is_declaration(code.text, word)
    if directive.keyword != "define":
        return False
    words_before = code.text[directive.body : word.start()].split()
    # Straight after the macro's name, which would be taken for a type, stands a use.
    return not words_before or (len(words_before) > 1 and is_declaration(code.text, word))
