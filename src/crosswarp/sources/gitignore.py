"""Applies .gitignore files where git can't be asked, as in an unpacked source archive."""

import fnmatch
import os
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from crosswarp.errors import UsageError
from crosswarp.matrix.globs import ignore_pattern

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# What git and fnmatch may read differently: a set such as `[[:digit:]]`, an escape such as `\#`, and white space.
_GIT_ONLY_SYNTAX = re.compile(r"(?:\\.|\[.*\]|\s)+")


class IgnoreFile:
    """One .gitignore. `folder` is where it lies: empty for the project's root, else like `csrc/`."""

    def __init__(self, root: Path, folder: str) -> None:
        self._folder = folder
        self._patterns = _read_patterns(root / folder / ".gitignore")
        self._possible_names = _possible_names(self._patterns)

    def ignores(self, path: str) -> bool | None:
        """Tell whether it ignores a path, or None if none of its lines is about it. A folder's path ends in `/`."""
        # pathspec tries every line on every path, which takes seconds in a large tree. Most paths can stop here.
        name = path.rstrip("/").rpartition("/")[2]
        if not self._possible_names.match(name):
            return None
        return self._spec.check_file(path.removeprefix(self._folder)).include

    @cached_property
    def _spec(self) -> "GitIgnoreSpec":
        from pathspec import GitIgnoreSpec

        return GitIgnoreSpec.from_lines(self._patterns)


def is_ignored(path: str, ignore_files: Sequence[IgnoreFile]) -> bool:
    """Tell whether a path is ignored. The nearest .gitignore comes first, and overrules those above it."""
    for ignore_file in ignore_files:
        answer = ignore_file.ignores(path)
        if answer is not None:
            return answer
    return False


def _read_patterns(path: Path) -> list[str]:
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    patterns = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip() or line.startswith("#"):
            continue
        try:
            patterns.append(ignore_pattern(line))
        except ValueError as error:
            raise UsageError(f"{os.path.relpath(path)}:{number}: {error}") from None
    return patterns


def _possible_names(patterns: Sequence[str]) -> re.Pattern[str]:
    """Make a regex that fits the last part of every path that the patterns match, and perhaps more.

    For `/build/` and `docs/*.py[co]`, it fits `build` and `*.py*`.
    """
    alternatives = []
    for pattern in patterns:
        loosened = _GIT_ONLY_SYNTAX.sub("*", pattern.removeprefix("!"))
        last_part = loosened.rstrip("/").rpartition("/")[2]
        alternatives.append(fnmatch.translate(last_part))
    return re.compile("|".join(alternatives))
