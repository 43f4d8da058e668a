"""Tell which of the project's files an `#include` means, without knowing the build's include path.

Files and includes form a graph. Its *nodes* are the project's paths, the toolkits' headers written as `<cuda.h>`, and
UNRESOLVED for any other header. A set of nodes is an integer with a bit for each, unrelated to configuration masks.
"""

import posixpath
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from crosswarp.preprocessor.index import Index
from crosswarp.preprocessor.toolchain_macros import macro_table

UNRESOLVED = "<?>"


class Target(NamedTuple):
    """What one `#include` means."""

    nodes: tuple[str, ...]
    """All that it may be. A standard header has none, because it defines no macro that matters here."""
    sure: str | None = None
    """The node that it is, if we know."""


def header_node(header: str) -> str:
    """Give the node of a toolkit's header."""
    return f"<{header}>"


class Includes:
    """The include graph of a project."""

    def __init__(self, index: Index, toolkit_headers: frozenset[str]) -> None:
        self._index = index
        self._toolkit_headers = toolkit_headers
        self._quiet_headers = frozenset(macro_table()["quiet-headers"])
        self._targets: dict[tuple[str, str], Target] = {}
        self._bit_numbers: dict[str, int] = {}
        self._reached: dict[str, int] = {}

    @cached_property
    def by_name(self) -> dict[str, list[str]]:
        """The project's paths, by the file's name without its folder."""
        paths: dict[str, list[str]] = {}
        for path in self._index.lines:
            paths.setdefault(path.rpartition("/")[2], []).append(path)
        return paths

    def resolve(self, includer: str, spelling: str) -> Target:
        """Tell what an include means. `spelling` keeps its opening quote or bracket; a computed include's is empty."""
        quoted = spelling.startswith('"')
        # `<lib/a.h>` means the same from every folder, so all folders share its entry in the cache.
        folder = ""
        if quoted or "/" not in spelling:
            folder = includer.rpartition("/")[0]
        key = (folder, spelling)
        if key not in self._targets:
            self._targets[key] = self._search(folder, spelling[1:], quoted=quoted)
        return self._targets[key]

    def _search(self, folder: str, name: str, *, quoted: bool) -> Target:
        if quoted:
            beside = posixpath.normpath(posixpath.join(folder, name))
            if beside in self._index.lines:
                return Target((beside,), sure=beside)

        same_name = self.by_name.get(name.rpartition("/")[2], ())
        matches = tuple(path for path in same_name if f"/{path}".endswith(f"/{name}"))
        if name in self._toolkit_headers:
            return self._toolkit_target(name, matches)
        is_standard = not quoted and name.replace("_", "").isalpha()  # such as <type_traits>
        if is_standard or name in self._quiet_headers:
            return Target(())

        if len(matches) == 1:
            # A bare name such as "util.h" is too common to trust, unless the file lies where a build would look.
            root = matches[0].removesuffix(name)
            is_above_includer = quoted and f"{folder}/".startswith(root)
            if "/" in name or root.endswith("include/") or is_above_includer:
                return Target(matches, sure=matches[0])
        return Target((*matches, UNRESOLVED))

    def _toolkit_target(self, name: str, matches: tuple[str, ...]) -> Target:
        # A project's own cuda.h may stand in for the toolkit's, unless it goes by a longer name, like torch/cuda.h.
        stand_ins = [path for path in matches if "/" in name or not self._is_named_with_folder(path)]
        node = header_node(name)
        if stand_ins:
            return Target((node, *stand_ins))
        return Target((node,), sure=node)

    def _is_named_with_folder(self, path: str) -> bool:
        if "/" not in path:
            return False
        folder_and_name = "/".join(path.split("/")[-2:])
        return folder_and_name.encode(errors="replace") in self._index.all_lines

    def bits(self, nodes: Iterable[str]) -> int:
        """Make a set of nodes."""
        found = 0
        for node in nodes:
            number = self._bit_numbers.setdefault(node, len(self._bit_numbers))
            found |= 1 << number
        return found

    def reach(self, nodes: Iterable[str]) -> int:
        """Make the set of these nodes and of all that they may include, however indirectly."""
        found = 0
        for node in nodes:
            if node not in self._reached:
                self._find_reach(node)
            found |= self._reached[node]
        return found

    def _find_reach(self, start: str) -> None:
        """Fill in `_reached` for a node and for all new nodes below it."""
        reached = self._reached
        children: dict[str, list[str]] = {}
        children_first = []
        # A depth-first walk with a stack of its own, because includes can nest deeper than Python's.
        stack = [(start, False)]
        while stack:
            node, children_are_done = stack.pop()
            if children_are_done:
                children_first.append(node)
            elif node not in reached:
                reached[node] = self.bits([node])
                children[node] = self._children(node)
                stack.append((node, True))
                stack += [(child, False) for child in children[node] if child not in reached]

        # In this order one round settles everything but include cycles.
        changed = True
        while changed:
            changed = False
            for node in children_first:
                grown = reached[node]
                for child in children[node]:
                    grown |= reached[child]
                if grown != reached[node]:
                    reached[node] = grown
                    changed = True

    def _children(self, node: str) -> list[str]:
        children: list[str] = []
        for spelling in self._index.includes(node):
            children += self.resolve(node, spelling.decode(errors="replace")).nodes
        return children
