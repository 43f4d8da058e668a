"""Which of the project's files an `#include` means, without knowing the build's include path."""

import posixpath
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from crosswarp.preprocessor.index import Index
from crosswarp.preprocessor.toolchain_macros import tables

UNRESOLVED = "<?>"


class Target(NamedTuple):
    nodes: tuple[str, ...]
    """What it may be: paths, a toolkit's header as `<cuda.h>`, or UNRESOLVED. Nothing for a standard one."""
    sure: str | None = None
    """The one that it is, if we know."""


def header_node(header: str) -> str:
    return f"<{header}>"


class Includes:
    def __init__(self, index: Index, toolkit_headers: frozenset[str]) -> None:
        self._index, self._toolkit = index, toolkit_headers
        self._quiet = frozenset(tables()["quiet-headers"])
        self._targets: dict[tuple[str, str], Target] = {}
        self._bits: dict[str, int] = {}
        self._closures: dict[str, int] = {}

    @cached_property
    def by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for path in self._index.lines:
            found.setdefault(path.rpartition("/")[2], []).append(path)
        return found

    def resolve(self, includer: str, spelling: str) -> Target:
        """`spelling` keeps its opening quote or bracket, and is empty for a computed include."""
        folder = includer.rpartition("/")[0] if spelling[:1] == '"' or "/" not in spelling else ""
        if (target := self._targets.get((folder, spelling))) is None:
            target = self._targets[folder, spelling] = self._search(folder, spelling[:1] == '"', spelling[1:])
        return target

    def _search(self, folder: str, quoted: bool, name: str) -> Target:
        if quoted and (beside := posixpath.normpath(posixpath.join(folder, name))) in self._index.lines:
            return Target((beside,), beside)
        tail = f"/{name}"
        matches = tuple(path for path in self.by_name.get(name.rpartition("/")[2], ()) if f"/{path}".endswith(tail))
        if name in self._toolkit:
            # A project's own cuda.h may stand in for the toolkit's, unless it has a longer name, like torch/cuda.h.
            own = tuple(path for path in matches if "/" in name or not self._has_longer_name(path))
            return Target((header_node(name), *own), None if own else header_node(name))
        if name in self._quiet or (name.replace("_", "").isalpha() and not quoted):
            return Target(())
        if len(matches) == 1:
            root = matches[0].removesuffix(name)
            if "/" in name or root.endswith("include/") or (quoted and f"{folder}/".startswith(root)):
                return Target(matches, matches[0])
        return Target((*matches, UNRESOLVED))

    def _has_longer_name(self, path: str) -> bool:
        return "/" in path and "/".join(path.split("/")[-2:]).encode(errors="replace") in self._index.all_lines

    def bits(self, nodes: Iterable[str]) -> int:
        found = 0
        for node in nodes:
            found |= 1 << self._bits.setdefault(node, len(self._bits))
        return found

    def reach(self, nodes: Iterable[str]) -> int:
        """These files and all that they may include, to be tested against `bits`."""
        found = 0
        for node in nodes:
            if node not in self._closures:
                self._close(node)
            found |= self._closures[node]
        return found

    def _close(self, start: str) -> None:
        closures, edges, order = self._closures, {}, []
        pending = [(start, False)]
        while pending:
            node, is_done = pending.pop()
            if is_done:
                order.append(node)
            elif node not in closures:
                closures[node] = self.bits([node])
                spellings = (spelling.decode(errors="replace") for spelling in self._index.includes(node))
                edges[node] = [child for spelling in spellings for child in self.resolve(node, spelling).nodes]
                pending += [(node, True), *((child, False) for child in edges[node] if child not in closures)]
        # Children come first, so only include cycles take more rounds.
        settled = False
        while not settled:
            settled = True
            for node in order:
                before = mask = closures[node]
                for child in edges[node]:
                    mask |= closures[child]
                closures[node] = mask
                settled &= mask == before
