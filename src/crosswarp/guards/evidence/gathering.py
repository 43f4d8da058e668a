"""Gathers the doubts about a file: from the build scripts, the headers that the index lacks, and signs of compilers."""

from typing import TYPE_CHECKING

from crosswarp.guards.evidence.build_macros import set_by_scripts
from crosswarp.guards.evidence.compilers import Compilers
from crosswarp.guards.evidence.unseen_headers import UnseenHeaders
from crosswarp.preprocessor.doubts import Doubt
from crosswarp.sources.build_scripts import read_scripts

if TYPE_CHECKING:
    from crosswarp.preprocessor.project import Project


class BuildEvidence:
    def __init__(self, project: "Project") -> None:
        scripts = read_scripts(project.paths, project.read_or_skip, project.hidden, project.matrix.path)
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
