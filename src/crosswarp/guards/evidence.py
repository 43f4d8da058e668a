"""Gathers the doubts about a file: from the build scripts, the headers that the index lacks, and signs of compilers."""

from typing import TYPE_CHECKING

from crosswarp.guards.build_macros import set_by_scripts
from crosswarp.guards.compilers import Compilers
from crosswarp.guards.doubts import Doubt
from crosswarp.guards.scripts import read_scripts
from crosswarp.guards.unseen_headers import UnseenHeaders

if TYPE_CHECKING:
    from crosswarp.guards.project import Project


class Evidence:
    def __init__(self, project: "Project") -> None:
        scripts = read_scripts(project)
        self._compilers = Compilers(project, scripts)
        self._headers = UnseenHeaders(project, scripts)
        # Scripts often repeat a setting, and its first place is reason enough.
        settings: dict[object, Doubt] = {}
        for doubt in set_by_scripts(scripts, project.macros):
            ((name, site),) = doubt.sites
            settings.setdefault((name, site.meaning), doubt)
        self._settings = list(settings.values())
        self._doubts: dict[str, tuple[Doubt, ...]] = {}

    def doubts(self, path: str) -> tuple[Doubt, ...]:
        if path not in self._doubts:
            self._doubts[path] = (*self._compilers.doubts(path), *self._headers.doubts(path), *self._settings)
        return self._doubts[path]
