"""Says what became of a pair, from the results of its build and its audit."""

from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum

import msgspec

from crosswarp.backends import Arch
from crosswarp.matrix.model import AUDIT, BUILD
from crosswarp.matrix.pairs import Pair, parse_pair
from crosswarp.results import Result, Status


class PairState(StrEnum):
    BUILT = "built"
    """Its build and audit passed, and the build's record shows that its chip was compiled for."""
    FAILED = "failed"
    ERROR = "error"
    NOT_BUILT = "not built"


class PairOutcome(msgspec.Struct, frozen=True):
    pair: Pair
    state: PairState
    result: Result
    """The result that settled the state."""
    reason: str = ""
    """Why it was not built."""

    @property
    def is_unresolved(self) -> bool:
        """Whether something went wrong with it."""
        return self.state in (PairState.FAILED, PairState.ERROR) or self.result.is_missed


def pair_outcomes(results: Iterable[Result]) -> list[PairOutcome]:
    """Give the last outcome of each pair that has a result among these, which are oldest first."""
    results_by_pair: dict[Pair, dict[str, Result]] = defaultdict(dict)
    for result in results:
        pair = parse_pair(result.variant)
        if not pair:
            continue
        if result.step == BUILD:  # the audit of an earlier build says nothing of this one
            results_by_pair[pair].clear()
        results_by_pair[pair][result.step] = result

    outcomes = []
    for pair, by_step in results_by_pair.items():
        if BUILD in by_step:
            outcomes.append(_outcome(pair, by_step[BUILD], by_step.get(AUDIT)))
    return outcomes


def why_not_compiled(pair: Pair, build: Result) -> str | None:
    """Say why a build that passed is no evidence for a pair. None if it is."""
    if build.archs is None:
        return "its build left no record of what it compiled"
    backend = pair.toolkit.backend
    compiled: list[Arch] = [arch for arch in map(backend.parse_arch, build.archs) if arch]
    if all(arch.chip != pair.chip for arch in compiled):
        return "its build passed without compiling for this arch; have it read $CROSSWARP_ARCHS"
    return None


def _outcome(pair: Pair, build: Result, audit: Result | None) -> PairOutcome:
    for result in (build, audit):
        if result is None:
            return PairOutcome(pair, PairState.NOT_BUILT, build, "its audit has no result")
        if result.status is Status.FAILED:
            return PairOutcome(pair, PairState.FAILED, result)
        if result.status is Status.ERROR:
            return PairOutcome(pair, PairState.ERROR, result)
        if result.status is not Status.PASSED:
            return PairOutcome(pair, PairState.NOT_BUILT, result, result.reason or "")
    # The sweep never stores such a pass, but `run -v` with the pair's name does.
    reason = why_not_compiled(pair, build)
    if reason:
        return PairOutcome(pair, PairState.NOT_BUILT, build, reason)
    return PairOutcome(pair, PairState.BUILT, build)
