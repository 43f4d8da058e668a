from tests.rules.hazards.support import hazards

CUDA = 'support: {cuda: ">=11.8"}\n'


def found(root, files, matrix=CUDA, rule="unavailable-name"):
    return [finding for finding in hazards(root, files, matrix) if finding.rule == rule]


def kinds(root, files, matrix=CUDA):
    return [finding.kind for finding in found(root, files, matrix)]
