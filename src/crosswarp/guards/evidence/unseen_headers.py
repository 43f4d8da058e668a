"""Included headers whose definitions the index lacks: hidden ones, unreadable ones, and imitations of a toolkit's."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from crosswarp.errors import BadInput
from crosswarp.preprocessor.doubts import Doubt
from crosswarp.preprocessor.index import defined_names, hash_lines, spelled_includes
from crosswarp.sources.build_scripts import Script
from crosswarp.words import shown

if TYPE_CHECKING:
    from crosswarp.preprocessor.project import Project

_FORCED = re.compile(r"""(?:-include|--pre-include|-imacros|/FI)[\s="',]*(?:\S*/)?([\w.+-]+\.\w+)""")
_STUB_FOLDER = re.compile(r"stub|shim|mock|fake|dummy|emul|compat")
_SEARCH_PATH = r"""(?:-I|-isystem\s*|(?i:include_dir\w*|includes)\b[^)\]]*?)(?:\S*[/"'])?\b{}/?(?![\w/.])"""
# Files that only a real toolkit has, in its include folder.
_GENUINE = ("crt/host_config.h", "driver_types.h", "hip/amd_detail/amd_hip_runtime.h", "ATen/ATen.h")


class UnseenHeaders:
    def __init__(self, project: "Project", scripts: list[Script]) -> None:
        self._project, self._scripts = project, scripts
        self._unreadable = dict(project.index.unreadable)
        self._lines: dict[str, bytes] = {}
        """The directives of the hidden headers that something may include."""
        self._matches: dict[str, list[str]] = {}
        self._forced = {name for script in scripts for name in _FORCED.findall(script.text)}
        self._read_hidden()

    def doubts(self, path: str) -> Iterator[Doubt]:
        """Yield a doubt for each such header that may be in one translation unit with this file."""
        if not self._suspects:
            return
        includers = _closure([path], self._included_by)
        forced = [header for name in self._forced for header in self._unseen(name)]
        together = _closure([*includers, *forced], self._includes)
        for header, doubt in self._suspects.items():
            if header in together:
                yield doubt

    def _unseen(self, name: str) -> list[str]:
        """List the files that an include may mean, beyond those that `Includes` finds."""
        if name not in self._matches:
            base = posixpath.basename(name)
            unreadable = [path for path in self._project.index.unreadable if posixpath.basename(path) == base]
            found = self._project.hidden.matching(name) + unreadable
            if name in self._project.macros.headers:
                found += [path for path in self._project.includes.by_name.get(base, ()) if self._is_stub(path, name)]
            self._matches[name] = [path for path in found if not self._is_genuine(path, name)]
        return self._matches[name]

    def _is_genuine(self, path: str, name: str) -> bool:
        folder = path.removesuffix(name)
        return any(self._project.hidden.exists(folder + sign) for sign in _GENUINE)

    def _is_stub(self, path: str, name: str) -> bool:
        """Tell a stubs/cuda.h from a torch/cuda.h, where the project includes both by their longer names too."""
        if not path.endswith(f"/{name}"):
            return False
        folder = posixpath.basename(posixpath.dirname(path))
        if _STUB_FOLDER.search(folder) or self._project.macros.version_names & self._defined(path):
            return True
        for script in self._scripts:
            # A script names the folder from its own, or from the project's root.
            spelled = posixpath.dirname(path).removeprefix(posixpath.dirname(script.path) + "/")
            if spelled in script.text and re.search(_SEARCH_PATH.format(re.escape(spelled)), script.text):
                return True
        return False

    def _targets(self, includer: str, spelling: str) -> list[str]:
        name = spelling[1:]
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(includer), name))
        if spelling.startswith('"'):
            if beside in self._project.index.lines:
                return [beside]
            if beside in self._unreadable or self._project.hidden.exists(beside):
                return [beside]
        return [*self._project.includes.resolve(includer, spelling).nodes, *self._unseen(name)]

    def _read_hidden(self) -> None:
        index = self._project.index
        names = {spelling[1:] for spelling in spelled_includes(index.all_lines)}
        # A computed include takes its name from a macro.
        names.update(index.quoted_in_macros)
        pending = [path for name in sorted(names | self._forced) for path in self._unseen(name)]
        # Only these can leave the project's folder.
        for includer in dict(index.search(rb'"\.{0,2}/')):
            for spelling in spelled_includes(index.lines[includer]):
                pending += self._targets(includer, spelling)
        while pending:
            path = pending.pop()
            if path.startswith("<") or path in index.lines or path in self._lines or path in self._unreadable:
                continue
            try:
                self._lines[path] = hash_lines(self._project.read(path))
            except BadInput as error:
                self._unreadable[path] = error
                continue
            for spelling in spelled_includes(self._lines[path]):
                pending += self._targets(path, spelling)

    def _defined(self, path: str) -> set[str]:
        return defined_names(self._lines.get(path) or self._project.index.lines.get(path, b""))

    @cached_property
    def _suspects(self) -> dict[str, Doubt]:
        project = self._project
        found = {}
        for path, error in self._unreadable.items():
            reason = f"the header {shown(path)} is unreadable, and may define any macro: {error}"
            found[path] = Doubt(reason, any_macro=True)
        imitated = {path: name for name in sorted(project.macros.headers) for path in self._matches.get(name, ())}
        for path in sorted((self._lines.keys() | imitated.keys()) - found.keys()):
            names = sorted(name for name in self._defined(path) if self._matters(name))
            sites = tuple((name, site) for name in names for site in project.sites_in(path, name))
            if path in imitated:
                reason = f"{shown(path)} may stand in for the toolkit's <{imitated[path]}>"
                found[path] = Doubt(reason, sites=sites, stand_ins=frozenset([imitated[path]]))
            elif sites:
                reason = f"{shown(path)}, a header from outside the project's own files, sets {names[0]}"
                found[path] = Doubt(reason, sites=sites)
        return found

    def _matters(self, name: str) -> bool:
        """Any other macro is unknown anyway, or is never tested."""
        index = self._project.index
        return bool(self._project.macros.get(name)) or (index.is_defined(name) and index.may_test(name))

    @cached_property
    def _includes(self) -> dict[str, set[str]]:
        index = self._project.index
        computed = [path for name in index.quoted_in_macros for path in self._unseen(name)]
        found: dict[str, set[str]] = {}
        for includer, lines in (index.lines | self._lines).items():
            found[includer] = set()
            for spelling in spelled_includes(lines):
                found[includer].update(self._targets(includer, spelling) if spelling else computed)
        return found

    @cached_property
    def _included_by(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for includer, headers in self._includes.items():
            for header in headers:
                found.setdefault(header, set()).add(includer)
        return found


def _closure(starts: Iterable[str], edges: Mapping[str, set[str]]) -> set[str]:
    found = set(starts)
    pending = list(found)
    while pending:
        new = edges.get(pending.pop(), set()) - found
        found |= new
        pending += new
    return found
