"""A project on disk, under a matrix written in YAML."""

from crosswarp.guards.fix import fix
from crosswarp.guards.scan import scan
from crosswarp.matrix.load import find_matrix
from crosswarp.preprocessor import Project
from tests import support

CUDA = 'support: {cuda: ">=12.0", archs: [sm_75+]}\n'
BOTH = 'support: {cuda: ">=12.0", rocm: ">=6.2"}\n'
HIPIFIED = BOTH + "hipify: torch\n"


def load(root, files, matrix=CUDA):
    support.Project(root).write({"matrix.yaml": matrix, **files})
    return Project(find_matrix(start=root))


def findings(root, files, matrix=CUDA):
    return scan(load(root, files, matrix)).findings


def kinds(root, files, matrix=CUDA):
    return [finding.kind for finding in findings(root, files, matrix)]


def fixed(root, files, matrix=CUDA):
    """The first file after the fix. Every edit must have been proved."""
    project = load(root, files, matrix)
    fixes = fix(project)
    assert not [finding for finding in fixes.left if finding.kind in ("dead", "unreadable")]
    path = next(iter(files))
    return (fixes.files[path].new if path in fixes.files else project.read(path)).decode("latin-1")
