"""The kinds of step: build, audit, check and bench. `kind.StepKind` is their protocol."""

from crosswarp.matrix.model import COMMAND_KEYS
from crosswarp.pipeline.steps.bench.check import BenchKind
from crosswarp.pipeline.steps.check import CheckKind
from crosswarp.pipeline.steps.kind import StepKind

CHECK_KINDS: dict[str, StepKind] = {"run": CheckKind(), "bench": BenchKind()}
"""The kinds that a check can have, by the key that holds its command in matrix.yaml."""


def register(key: str, description: str, kind: StepKind) -> None:
    """Add a kind of check, which matrix.yaml asks for by putting the command under `key`."""
    COMMAND_KEYS[key] = description
    CHECK_KINDS[key] = kind
