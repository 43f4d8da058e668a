"""Samples pairs until every benchmark has a verdict or the budget ends, and gives the check its status."""

import time
from collections.abc import Sequence

from crosswarp.bench.comparison import Speed, SpeedComparison, Tally
from crosswarp.bench.revision import WAY_OUT, NoBaseline
from crosswarp.bench.timings import Timing
from crosswarp.explain.cause import CauseKind, make_cause
from crosswarp.matrix.model import Step
from crosswarp.pipeline import verdicts
from crosswarp.pipeline.steps.bench.baselines import Baseline
from crosswarp.pipeline.steps.bench.pairs import NEW, OLD, Pairs, Times, by_name, turn_length
from crosswarp.pipeline.verdicts import StepOutcome
from crosswarp.results import Status
from crosswarp.runtimes.log import Log
from crosswarp.words import some

_SHARPEN = "raise the check's `budget`, or use a quieter machine"
_TOLERATED_THRESHOLDS = 3
"""A gate that ends undecided must at least have ruled out a slowdown of this many times its threshold."""


def identical(timings: Sequence[Timing], baseline: Baseline) -> StepOutcome:
    same = tuple(SpeedComparison(name=item.name, ratio=1, interval=(1, 1), verdict=Speed.SAME) for item in timings)
    reason = f"nothing in the build differs from {baseline.label}, so no pairs were timed"
    return {"status": Status.PASSED, "comparisons": same, "reason": reason}


def gate(step: Step, pairs: Pairs, timings: Sequence[Timing], baseline: Baseline, log: Log) -> StepOutcome:
    """`timings` are the new build's, run alone. Raises NoBaseline or Stopped."""
    new, old = by_name(timings), pairs.alone(OLD)
    if not (names := [name for name in new if name in old]):
        raise NoBaseline(f"no benchmark has the same name at {baseline.label}; {WAY_OUT}")
    turn = turn_length([side[name] for side in (new, old) for name in names])
    tally, count, turn = _sample(step, pairs, names, turn, log)
    comparisons = tally.comparisons
    for item in comparisons:
        log.say(f"crosswarp: {item.name}: {item.verdict}, {item.change}")
    notes = [
        f"not compared, as only {who} has timings: {some(sorted(only), 3)}"
        for who, only in (("this build", new.keys() - old), (baseline.label, old.keys() - new))
        if only
    ]
    verdict: StepOutcome = {"comparisons": comparisons, "reason": "; ".join(notes) or None}
    slower = [item for item in comparisons if item.verdict is Speed.SLOWER]
    if slower:
        return verdict | _regression(step, slower, baseline)
    undecided = [item for item in comparisons if item.verdict is Speed.INCONCLUSIVE]
    if not undecided:
        return verdict | {"status": Status.PASSED}
    if not turn:
        notes.insert(0, "the sides could not take turns (see docs/bench.md)")
    return verdict | _inconclusive(step, undecided, count, notes)


def _inconclusive(step: Step, undecided: list[SpeedComparison], count: int, notes: list[str]) -> StepOutcome:
    tolerated = _TOLERATED_THRESHOLDS * step.threshold
    unbounded = sorted(item.name for item in undecided if not item.rules_out(tolerated))
    if unbounded:
        bound = f"a slowdown of {tolerated * 100:g}% is not ruled out for {some(unbounded, 3)}"
    else:
        bound = f"any slowdown is under {tolerated * 100:g}%"
    names = some(sorted(item.name for item in undecided), 3)
    outcome = f"inconclusive after {count} pair{'s' * (count != 1)}: {names}"
    reason = "; ".join([outcome, bound, _SHARPEN, *notes])
    return {"status": Status.MEASURED, "excused": not unbounded, "reason": reason}


def _sample(
    step: Step, pairs: Pairs, names: list[str], turn: float | None, log: Log
) -> tuple[Tally, int, float | None]:
    tally, count, started = Tally(names, step.threshold), 0, time.monotonic()
    log.say(f"crosswarp: the two builds run {f'in turns of {turn * 1e3:.0f} ms' if turn else 'in sequence'}")
    while not tally.is_settled and (not count or (time.monotonic() - started) * (count + 1) / count <= step.budget):
        times = pairs.in_turns(turn) if turn else pairs.in_sequence()
        if missing := _missing(names, times):
            if not turn:
                raise NoBaseline(f"the benchmarks differ from run to run: {some(sorted(missing), 3)} came and went")
            turn = None  # they may need all of the GPU's memory, a port or a lock
            log.say("crosswarp: the two builds can't be alive at once; they now run in sequence")
            continue
        tally.add({name: times[NEW][name].seconds / times[OLD][name].seconds for name in names})
        count += 1
        log.say(f"crosswarp: pair {count}: {tally.undecided} of {len(names)} undecided")
    return tally, count, turn


def _missing(names: list[str], times: dict[str, Times]) -> list[str]:
    return [name for name in names if any(name not in side for side in times.values())]


def _regression(step: Step, slower: list[SpeedComparison], baseline: Baseline) -> StepOutcome:
    worst = max(slower, key=lambda item: item.ratio)
    others = f", and so {'is 1 other' if len(slower) == 2 else f'are {len(slower) - 1} others'}" * (len(slower) > 1)
    message = f"{worst.name} is slower than at {baseline.label} by {worst.change}{others}"
    hint = "If it is meant to be, merge it, then set the check's `baseline` to a commit that has it."
    # Which benchmarks are caught can vary from run to run, so they are no part of the fingerprint.
    return verdicts.from_cause(make_cause(CauseKind.TEST, message, rule="slower", hint=hint, identity=step.name))
