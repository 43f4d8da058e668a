"""Guards outside `#if`. Each language's reader makes formulas, and `judgement` turns those into findings."""

from collections.abc import Iterable

from crosswarp.findings import Finding
from crosswarp.guards import files
from crosswarp.guards.project import Project


def guards_outside(project: Project, path: str) -> Iterable[Finding]:
    """A reader is imported only for a file that may need it."""
    if path.endswith(files.C_FAMILY) and path in project.index.naming_versions:
        from crosswarp.guards.outside import cpp

        return cpp.findings(project, path)
    if path.endswith(".py") and (b"torch.version." in (data := project.read(path)) or b"torch.__version__" in data):
        from crosswarp.guards.outside import python

        return python.findings(project, path, data)
    if path.endswith(files.CMAKE):
        from crosswarp.guards.outside import cmake

        return cmake.findings(project, path)
    return ()
