"""Traces a path in a log to the user's own file and line.

A build rarely runs in the source folder, so paths are matched by suffix. For example, `/tmp/pip-req-build-x1/src/k.cu`
maps to `ext/src/k.cu`, because no other file of the project shares a longer suffix with it.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from crosswarp.explain.hipified import hipified_names, original_line

# Where pip installs packages. The project's own wheel may be installed there too.
_SITE_PACKAGES = re.compile(r"/(?:site|dist)-packages/")
# Paths that belong to the system, a toolkit or a dependency.
_EXTERNAL_PATH = re.compile(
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
    """A file, and perhaps a line, that a log names. Variables call it a place."""

    file: str
    line: int | None = None
    quoted: str | None = None
    """The text of that line, if the tool printed it."""


class _Alias(NamedTuple):
    """A path under which one of the project's files may show up in a log: its own, or that of its hipified copy."""

    path: str
    file: str


class _Closeness(NamedTuple):
    """How well an alias matches a path in the log. It compares as a tuple, so earlier fields count most."""

    shared_parts: int
    """How many trailing components the two paths have in common."""
    is_own_path: bool
    """The alias is the file's own path, not that of a hipified copy."""
    is_whole: bool
    """The whole alias is a suffix of the log's path."""


class ProjectFiles:
    """The project's files, looked up by the paths in a log."""

    def __init__(self, files: Collection[str], root: Path | None) -> None:
        """Index `files`, which are relative to `root`. Without a root, a line in a hipified copy can't be traced."""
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
            in_project = self._trace(place)
            if in_project:
                return in_project
        not_external = [place for place in places if not _EXTERNAL_PATH.search(posixpath.normpath(place.file))]
        first = not_external[0] if not_external else places[0]
        return SourceLocation(_source_of_nvcc_temporary(first.file), first.line)

    def _trace(self, place: SourceLocation) -> SourceLocation | None:
        """Map a place in the log to one in the project. Return None if no file matches, or several match equally."""
        files_by_closeness = self._possible_files(posixpath.normpath(_source_of_nvcc_temporary(place.file)))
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
        """Find the project's files that a path in the log may refer to, grouped by how well they match."""
        site_packages = _SITE_PACKAGES.search(path)
        if site_packages:
            path = path[site_packages.end() :]
        elif _EXTERNAL_PATH.search(path):
            return {}
        parts = [part for part in path.split("/") if part != ".."]
        if not parts:
            return {}

        found = defaultdict(set)
        for alias in self._aliases_by_name.get(parts[-1], ()):
            alias_parts = alias.path.split("/")
            shared_count = _common_suffix_length(parts, alias_parts)
            is_whole = shared_count == len(alias_parts)
            if shared_count == len(parts):  # the log's whole path is a suffix of the alias
                fits = True
            elif site_packages:  # an installed file that matches only in part belongs to another package
                fits = False
            else:  # a matching file name alone is not enough, unless the file was copied to a build folder
                fits = is_whole or shared_count > 1 or bool(_SCRATCH_FOLDER.search(path))
            if fits:
                found[_Closeness(shared_count, alias.path == alias.file, is_whole)].add(alias.file)
        return found

    def _line_before_hipify(self, file: str, place: SourceLocation) -> int | None:
        if place.line is None or self._root is None or not (self._root / file).is_file():
            return None
        source = (self._root / file).read_text(encoding="utf-8", errors="replace")
        return original_line(source, place.line, place.quoted)


def _common_suffix_length(left: list[str], right: list[str]) -> int:
    count = 0
    for left_part, right_part in zip(reversed(left), reversed(right), strict=False):
        if left_part != right_part:
            break
        count += 1
    return count


def _source_of_nvcc_temporary(path: str) -> str:
    """Return the source's name for one of nvcc's intermediate files. Return any other path unchanged."""
    temporary = _NVCC_TEMPORARY.search(path)
    if temporary:
        return f"{temporary['stem']}.cu"
    return path
