"""Decides whether a benchmark got slower, from the time ratios of pairs of runs.

A *pair* is one run of the new build and one of the baseline, and its *ratio* is the new time over the baseline's.
The two run in random order, so the noise in the ratio's logarithm is symmetric. A confidence sequence (an interval
that stays valid when it is checked after every pair) can therefore bound the true ratio.

The interval needs at least nine pairs, however large the change. To stop sooner on a *gross* slowdown (over 2x), there
is also a sign test. It assumes that noise alone doubles a ratio in at most one pair of four. That is true even if each
process is randomly either fast or slow, because a doubled ratio needs both a slow new run and a fast baseline run.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from enum import StrEnum

import msgspec

from crosswarp.bench import confidence_sequence

RISK = 0.01
"""The chance that any interval of a check, after any number of pairs, misses its true ratio."""

# Equally fast code still differs a little between builds, because of code layout, and a tiny change shouldn't fail.
# So `slower` or `faster` needs the whole interval, and the estimate, to lie beyond these fractions of the threshold.
_INTERVAL_FRACTION = 1 / 6
_ESTIMATE_FRACTION = 1 / 2

_GROSS_RATIO = 2
_GROSS_BY_CHANCE = 1 / 4  # the highest probability that noise alone gives a pair a gross ratio
_STORED_DIGITS = 6  # ratios are rounded, because every one is stored in the result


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
        """Tell whether the interval shows that the time grew by less than this fraction, such as 0.05."""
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
            if not ratio:  # a tiny ratio was rounded to zero, which has no logarithm
                ratio = pair[name]
            ratios.append(ratio)
            comparison = compare(name, ratios, self._threshold, len(self._ratios))
            # A verdict never goes back to `inconclusive`, or a large suite might never finish. That is sound, because
            # the intervals after all numbers of pairs are valid together.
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


def compare(name: str, ratios: Sequence[float], threshold: float, benchmark_count: int = 1) -> SpeedComparison:
    """Judge one benchmark, out of `benchmark_count` that share the risk.

    `threshold` is the smallest slowdown that must not pass as `same`.
    """
    # From here on, all is in logarithms, where "twice as slow" and "twice as fast" are equally far from zero.
    log_ratios = [math.log(ratio) for ratio in ratios]
    log_threshold = math.log1p(threshold)
    low, high = confidence_sequence.interval(log_ratios, log_threshold, RISK / benchmark_count)
    estimate = min(max(statistics.median(log_ratios), low), high)  # the median, clamped to the interval

    surely_slower = low > log_threshold * _INTERVAL_FRACTION and estimate >= log_threshold * _ESTIMATE_FRACTION
    surely_faster = high < -log_threshold * _INTERVAL_FRACTION and estimate <= -log_threshold * _ESTIMATE_FRACTION
    if surely_slower or _is_gross(ratios, threshold, benchmark_count):
        verdict = Speed.SLOWER
    elif surely_faster:
        verdict = Speed.FASTER
    elif -log_threshold < low and high < log_threshold:
        verdict = Speed.SAME
    else:
        verdict = Speed.INCONCLUSIVE

    bounds = None
    if math.isfinite(low) and math.isfinite(high):
        bounds = (math.exp(low), math.exp(high))
    return SpeedComparison(name=name, ratio=math.exp(estimate), interval=bounds, verdict=verdict, ratios=tuple(ratios))


def _is_gross(ratios: Sequence[float], threshold: float, benchmark_count: int) -> bool:
    """Tell whether every pair so far took over twice the time allowed, and they are too many for that to be chance."""
    # The interval's lower bound uses half of RISK for a false `slower`, so this test may use the other half.
    if _GROSS_BY_CHANCE ** len(ratios) > RISK / 2 / benchmark_count:
        return False
    return min(ratios) > _GROSS_RATIO * (1 + threshold)
