"""Decides whether a benchmark got slower, from the time ratios of pairs of runs.

The logarithm of a pair's ratio is as likely to be too high as too low, since a coin decides which build goes first. So
a confidence sequence bounds the true ratio, however often we look.

That takes nine pairs at the least, however large the change. So a gross slowdown has a sign test of its own, which
assumes that noise alone doubles a pair's ratio at most one time in four. That holds even of processes that fall
at random into a fast and a slow mode, however far apart: the new one must be slow, and the old one fast.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from enum import StrEnum

import msgspec

from crosswarp.bench import confidence_sequence

RISK = 0.01
"""The chance that any interval of a check, after any number of pairs, misses its true ratio."""

# Two builds of equal merit still differ a little, by code layout alone, and a change that is sure but trivial should
# fail nobody. So a verdict needs the whole interval, and the estimate, to lie past these shares of the threshold.
_SURE_SHARE = 1 / 6
_ESTIMATED_SHARE = 1 / 2

_GROSS_RATIO = 2
_GROSS_BY_CHANCE = 1 / 4
_STORED_DIGITS = 6


class Speed(StrEnum):
    SLOWER = "slower"
    FASTER = "faster"
    SAME = "same"
    INCONCLUSIVE = "inconclusive"


class SpeedComparison(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    ratio: float
    """The time now over the baseline's."""
    interval: tuple[float, float] | None
    """None while there are too few pairs to bound it."""
    verdict: Speed
    ratios: tuple[float, ...] = ()
    """One for each pair that the verdict rests on. Identical builds need none."""

    @property
    def change(self) -> str:
        """The change in time, as in `+4.4% (+1.5% to +8.9%)`."""
        estimate = f"{self.ratio - 1:+.1%}"
        if not self.interval:
            return estimate
        low, high = self.interval
        return f"{estimate} ({low - 1:+.1%} to {high - 1:+.1%})"

    def rules_out(self, slowdown: float) -> bool:
        """Tell whether the interval shows that the time grew by less than this share."""
        return self.interval is not None and self.interval[1] < 1 + slowdown


class Tally:
    """Keeps each benchmark's ratios so far, and its verdict."""

    def __init__(self, names: Sequence[str], threshold: float) -> None:
        self._threshold = threshold
        self._ratios: dict[str, list[float]] = {name: [] for name in names}
        self._latest: dict[str, SpeedComparison] = {}

    def add(self, pair: Mapping[str, float]) -> None:
        """Add one pair, which has a ratio for each benchmark."""
        for name, ratios in self._ratios.items():
            ratio = round(pair[name], _STORED_DIGITS)
            if not ratio:  # zero has no logarithm
                ratio = pair[name]
            ratios.append(ratio)
            comparison = compare(name, ratios, self._threshold, len(self._ratios))
            # Every interval holds at once, so a verdict outlasts later noise, and a large suite still ends.
            if comparison.verdict is not Speed.INCONCLUSIVE or not self._is_decided(name):
                self._latest[name] = comparison

    @property
    def comparisons(self) -> tuple[SpeedComparison, ...]:
        return tuple(self._latest.values())

    @property
    def undecided(self) -> int:
        """How many benchmarks have no verdict yet."""
        return sum(not self._is_decided(name) for name in self._ratios)

    @property
    def is_settled(self) -> bool:
        """Whether sampling can stop: every benchmark has a verdict, or one is grossly slower."""
        if not self.undecided:
            return True
        return any(_is_gross(ratios, self._threshold, len(self._ratios)) for ratios in self._ratios.values())

    def _is_decided(self, name: str) -> bool:
        return name in self._latest and self._latest[name].verdict is not Speed.INCONCLUSIVE


def compare(name: str, ratios: Sequence[float], threshold: float, benchmarks: int = 1) -> SpeedComparison:
    """Judge one benchmark, out of `benchmarks` that share the risk.

    `threshold` is the smallest slowdown that must not pass as `same`.
    """
    # From here on, all is in logarithms, where "twice as slow" and "twice as fast" are equally far from zero.
    logs = [math.log(ratio) for ratio in ratios]
    limit = math.log1p(threshold)
    low, high = confidence_sequence.interval(logs, limit, RISK / benchmarks)
    estimate = min(max(statistics.median(logs), low), high)

    surely_slower = low > limit * _SURE_SHARE and estimate >= limit * _ESTIMATED_SHARE
    surely_faster = high < -limit * _SURE_SHARE and estimate <= -limit * _ESTIMATED_SHARE
    if surely_slower or _is_gross(ratios, threshold, benchmarks):
        verdict = Speed.SLOWER
    elif surely_faster:
        verdict = Speed.FASTER
    elif -limit < low and high < limit:
        verdict = Speed.SAME
    else:
        verdict = Speed.INCONCLUSIVE

    bounds = None
    if math.isfinite(low) and math.isfinite(high):
        bounds = (math.exp(low), math.exp(high))
    return SpeedComparison(name=name, ratio=math.exp(estimate), interval=bounds, verdict=verdict, ratios=tuple(ratios))


def _is_gross(ratios: Sequence[float], threshold: float, benchmarks: int) -> bool:
    """Tell whether every pair so far took over twice the time allowed, and they are too many for that to be chance."""
    # The interval errs towards `slower` with half of the risk, which leaves the other half for this test.
    if _GROSS_BY_CHANCE ** len(ratios) > RISK / 2 / benchmarks:
        return False
    return min(ratios) > _GROSS_RATIO * (1 + threshold)
