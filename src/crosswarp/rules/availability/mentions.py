"""Finds a word in all of a project's C-family files: where the project uses it, and where it declares it."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import accumulate

from crosswarp.errors import BadInput
from crosswarp.preprocessor import Code, Project, code_of
from crosswarp.rules.declarations import is_declaration


class Mentions:
    """Get it with `Project.cached`. The files are read at the first question, which most runs never ask."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._paths = list(project.index.lines)
        self._files_by_word: dict[str, list[str]] = {}
        self._declarations: dict[str, list[tuple[str, int]]] = {}

    @cached_property
    def _joined(self) -> tuple[bytes, list[int]]:
        """All files in one piece, which one search covers, and the offset at which each ends."""
        contents = [self._project.read_or_skip(path) + b"\n" for path in self._paths]
        return b"".join(contents), list(accumulate(map(len, contents)))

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
        for path, code, match in self._matches(word):
            directive = code.directive_at(match.start())
            if directive is None or (directive.keyword == "define" and directive.name != word):
                yield path, match.start()

    def declarations(self, word: str) -> list[tuple[str, int]]:
        """List the path and offset of each `#define` of a word, and of each place that seems to declare it."""
        if word not in self._declarations:
            found = []
            for path, code, match in self._matches(word):
                if declares(code, match):
                    found.append((path, match.start()))
            self._declarations[word] = found
        return self._declarations[word]

    def _matches(self, word: str) -> Iterator[tuple[str, Code, re.Match[str]]]:
        # The lookbehind comes second, because a pattern that starts with plain text is much faster.
        pattern = re.compile(rf"{re.escape(word)}\b(?<!\w{re.escape(word)})")
        for path in self.files_with(word):
            with suppress(BadInput):  # an unreadable file is reported when it is checked itself
                code = code_of(self._project.scope(path).source)
                for match in pattern.finditer(code.text):
                    yield path, code, match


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
