"""Guards outside `#if`. Each language's reader makes formulas, and `judgement` turns those into findings."""

from collections.abc import Iterable

from crosswarp.findings import Finding
from crosswarp.guards import files
from crosswarp.guards.outside import cmake, cpp, python
from crosswarp.guards.project import Project


def guards_outside(project: Project, path: str) -> Iterable[Finding]:
    if path.endswith(files.C_FAMILY):
        return cpp.findings(project, path)
    if path.endswith(".py"):
        return python.findings(project, path)
    return cmake.findings(project, path) if path.endswith(files.CMAKE) else ()
