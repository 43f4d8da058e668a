"""Gathers all the doubts about a file."""

from crosswarp.guards.evidence.build_macros import set_by_scripts
from crosswarp.guards.evidence.compilers import CompilerEvidence
from crosswarp.guards.evidence.unseen_headers import UnseenHeaders
from crosswarp.preprocessor import Doubt, Project
from crosswarp.sources.build_scripts import read_scripts


class BuildEvidence:
    """The signs, in one project, that files are built otherwise than the matrix says. Get it with `Project.once`."""

    def __init__(self, project: Project) -> None:
        # Only an editor reads compile_flags.txt, and it tells clangd to parse CUDA as clang would.
        paths = [path for path in project.paths if not path.endswith("compile_flags.txt")]
        scripts = read_scripts(paths, project.read_or_skip, project.hidden, project.matrix.path)
        self._compilers = CompilerEvidence(project, scripts)
        self._headers = UnseenHeaders(project, scripts)
        self._settings = set_by_scripts(scripts, project.macros)
        self._doubts: dict[str, tuple[Doubt, ...]] = {}

    def doubts(self, path: str) -> tuple[Doubt, ...]:
        """List the doubts about a file."""
        if path not in self._doubts:
            self._doubts[path] = (*self._compilers.doubts(path), *self._headers.doubts(path), *self._settings)
        return self._doubts[path]
