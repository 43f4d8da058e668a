"""Traces a path in a log to the user's own file and line.

A build rarely runs where the sources are, so a path is matched by its ending. For example,
`/tmp/pip-req-build-x1/src/k.cu` leads to `ext/src/k.cu`, because no other file of the project shares as much of it.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from crosswarp.explain.hipified import hipified_names, original_line

# Where pip installs. The project's own wheel may be among what is there.
_SITE_PACKAGES = re.compile(r"/(?:site|dist)-packages/")
# Paths that belong to the system, a toolkit or a dependency.
_FOREIGN = re.compile(
    r"""^/usr/(?:local/)?(?:include|lib|lib64|share|bin|cuda[^/]*)/
      | ^/opt/rocm
      | ^<                                                        # no file: `<string>`, `<command-line>`
      | /targets/[^/]+-linux/                                     # CUDA, wherever it is installed
      | /include/c\+\+/ | /lib/(?:gcc|clang|python3[.\d]*)/ | /share/cmake[^/]*/ | /sysroot/
      | /_deps/                                                   # what CMake's FetchContent downloads
      | /(?:site|dist)-packages/""",
    re.VERBOSE,
)
# A folder into which builds copy sources: `/tmp/`, `/pip-req-build-x1/`, `/build.linux/`.
_SCRATCH_FOLDER = re.compile(r"/(?:tmp|temp|pip-[\w-]+|build[\w.-]*)/")
# One of nvcc's intermediate files, which has the stem of its source: `tmpxft_0000012a_00000000-6_k.compute_80.ptx`.
_NVCC_TEMPORARY = re.compile(
    r"tmpxft_[0-9a-f]+_[0-9a-f]+-\d+_(?P<stem>.+?)(?:\.compute_\w+)?\.(?:ptx|cudafe1\..+|cpp\d\.ii)$"
)


@dataclass(frozen=True)
class SourceLocation:
    """A place that a log names."""

    file: str
    line: int | None = None
    quoted: str | None = None
    """The text of that line, if the tool printed it."""


class _Alias(NamedTuple):
    """A path under which one of the project's files may show up in a log: its own, or that of its hipified copy."""

    path: str
    file: str


class _Closeness(NamedTuple):
    """How well an alias fits a path in the log, with what counts most first. The highest wins."""

    shared_parts: int
    """How many parts, from the name upwards, the two paths have in common."""
    is_own_path: bool
    """The alias is the file's own path, not that of a hipified copy."""
    is_whole: bool
    """The whole alias is in the log's path."""


class ProjectFiles:
    """The project's files, looked up by the paths in a log."""

    def __init__(self, files: Collection[str], root: Path | None) -> None:
        """`files` are relative to `root`. Without a root, a line in a hipified copy can't be traced."""
        self._root = root
        self._aliases_by_name: dict[str, list[_Alias]] = defaultdict(list)
        for file in files:
            for path in hipified_names(file) | {file}:
                self._aliases_by_name[posixpath.basename(path)].append(_Alias(path, file))

    def first_own(self, places: list[SourceLocation]) -> SourceLocation | None:
        """Pick the place to show: the first in the project, else the first outside the toolchain, else the first."""
        if not places:
            return None
        for place in places:
            own = self._trace(place)
            if own:
                return own
        not_foreign = [place for place in places if not _FOREIGN.search(posixpath.normpath(place.file))]
        first = not_foreign[0] if not_foreign else places[0]
        return SourceLocation(_source_behind(first.file), first.line)

    def _trace(self, place: SourceLocation) -> SourceLocation | None:
        """Find the one place in the project that a place in the log stands for."""
        files_by_closeness = self._possible_files(posixpath.normpath(_source_behind(place.file)))
        if not files_by_closeness:
            return None
        best = max(files_by_closeness)
        if len(files_by_closeness[best]) > 1:  # naming the wrong file would be worse than naming none
            return None
        [file] = files_by_closeness[best]
        if best.is_own_path:
            return SourceLocation(file, place.line)
        return SourceLocation(file, self._line_before_hipify(file, place))

    def _possible_files(self, path: str) -> dict[_Closeness, set[str]]:
        """List the project's files that a path may stand for, by how well they fit."""
        installed = _SITE_PACKAGES.search(path)
        if installed:
            path = path[installed.end() :]
        elif _FOREIGN.search(path):
            return {}
        parts = [part for part in path.split("/") if part != ".."]
        if not parts:
            return {}

        found = defaultdict(set)
        for alias in self._aliases_by_name.get(parts[-1], ()):
            alias_parts = alias.path.split("/")
            shared = _count_shared_ending(parts, alias_parts)
            is_whole = shared == len(alias_parts)
            if shared == len(parts):
                fits = True
            elif installed:  # it is some other package's file
                fits = False
            else:  # the name alone is too weak a sign, unless the file was copied to be built
                fits = is_whole or shared > 1 or bool(_SCRATCH_FOLDER.search(path))
            if fits:
                found[_Closeness(shared, alias.path == alias.file, is_whole)].add(alias.file)
        return found

    def _line_before_hipify(self, file: str, place: SourceLocation) -> int | None:
        if place.line is None or self._root is None or not (self._root / file).is_file():
            return None
        source = (self._root / file).read_text(encoding="utf-8", errors="replace")
        return original_line(source, place.line, place.quoted)


def _count_shared_ending(left: list[str], right: list[str]) -> int:
    count = 0
    for left_part, right_part in zip(reversed(left), reversed(right), strict=False):
        if left_part != right_part:
            break
        count += 1
    return count


def _source_behind(path: str) -> str:
    """Name the source behind one of nvcc's intermediate files. Any other path stays as it is."""
    temporary = _NVCC_TEMPORARY.search(path)
    if temporary:
        return f"{temporary['stem']}.cu"
    return path
