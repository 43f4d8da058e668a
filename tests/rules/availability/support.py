from tests.rules.hazards.support import lint_findings

CUDA = 'support: {cuda: ">=11.8"}\n'


def found(root, files, matrix=CUDA, rule="unavailable-name"):
    return [finding for finding in lint_findings(root, files, matrix) if finding.rule == rule]


def kinds(root, files, matrix=CUDA):
    return [finding.kind for finding in found(root, files, matrix)]
