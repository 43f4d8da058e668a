"""Guards outside `#if`. Each language's reader makes formulas, and `judgement` turns those into findings."""

from collections.abc import Iterable

from crosswarp.findings import Finding
from crosswarp.preprocessor.project import Project
from crosswarp.sources import files


def guards_outside(project: Project, path: str) -> Iterable[Finding]:
    """A reader is imported only for a file that may need it."""
    if path.endswith(files.C_FAMILY) and path in project.index.naming_versions:
        from crosswarp.rules.readers import cpp

        return cpp.findings(project, path)
    if path.endswith(".py") and (b"torch.version." in (data := project.read(path)) or b"torch.__version__" in data):
        from crosswarp.rules.readers import python

        return python.findings(project, path, data)
    if path.endswith(files.CMAKE):
        from crosswarp.rules.readers import cmake

        return cmake.findings(project, path)
    return ()
