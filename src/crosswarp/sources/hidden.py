"""Files that a build can include though they are not the project's: in submodules, git-ignored, or behind a link."""

import os
import posixpath
from collections.abc import Iterable
from pathlib import Path

from crosswarp.sources import files


class HiddenFiles:
    """Lists names only. A file is read when something includes it."""

    def __init__(self, root: Path, listed: Iterable[str]) -> None:
        self._root = root
        self.by_name: dict[str, list[str]] = {}
        self.links: list[str] = []
        """Every symlink, be it the project's own or not."""
        known = set(listed)
        for path, entry in files.entries(root, "", skip=lambda name: name == ".git"):
            if entry.is_symlink():
                self.links.append(path)
            if path not in known:
                self.by_name.setdefault(entry.name, []).append(path)
        self.links.sort()
        # These may lead anywhere, so they are asked for single names and never walked.
        self._linked_folders = [link for link in self.links if self._leads_outside(link)]

    def _leads_outside(self, link: str) -> bool:
        target = os.path.realpath(self._root / link)
        return os.path.isdir(target) and not Path(target).is_relative_to(self._root)  # noqa: PTH112 - never raises

    def matching(self, name: str) -> list[str]:
        """List the files that `#include <name>` could find, with some folder on the include path."""
        tail = "/" + posixpath.normpath(name).replace("../", "")
        found = [path for path in self.by_name.get(posixpath.basename(name), ()) if f"/{path}".endswith(tail)]
        for link in self._linked_folders:
            found += [path for path in (link + tail, f"{link}/include{tail}") if self.exists(path)]
            through = f"/{posixpath.basename(link)}/"
            if through in tail and self.exists(path := f"{link}/{tail.partition(through)[2]}"):
                found.append(path)
        return sorted(found)

    def exists(self, path: str) -> bool:
        return os.path.isfile(f"{self._root}/{path}")  # noqa: PTH113 - never raises
