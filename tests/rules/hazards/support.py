from crosswarp.rules.lint import lint
from tests.guards.support import load

ROCM = 'support: {cuda: ">=12.0", rocm: ">=6.2", archs: [sm_80, gfx942, gfx1100]}\n'
RDNA = ROCM.replace("gfx942, ", "")


def hazards(root, files, matrix=ROCM, **options):
    files = {"a.cu": files} if isinstance(files, str | bytes) else files
    return [found for found in lint(load(root, files, matrix), **options).findings if found.kind != "unchecked"]


def rules(root, files, matrix=ROCM, **options):
    return [finding.rule for finding in hazards(root, files, matrix, **options)]
