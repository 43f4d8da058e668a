"""The kinds of step: build, audit, check and bench. `kind.StepKind` is their protocol."""

from crosswarp.matrix.model import Step
from crosswarp.pipeline.steps.bench.check import BenchKind
from crosswarp.pipeline.steps.check import CheckKind
from crosswarp.pipeline.steps.kind import StepKind

CHECK_KINDS: dict[str, StepKind] = {"run": CheckKind(), "bench": BenchKind()}
"""The kinds that a check can have, by the key that holds its command in matrix.yaml."""


def kind_of(check: Step) -> StepKind:
    return CHECK_KINDS["bench" if check.bench else "run"]
