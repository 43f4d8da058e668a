"""From the time ratios of pairs of processes to a verdict that holds however often it is asked for.

For each supposed ratio, gamblers bet that the next pair lies above it. If a pair's logarithm is as likely to
miss the true one by +d as by -d, the game is fair there, and by Ville's inequality their mean wealth ever reaches
1/p with a chance of at most p. Ratios at which it did are ruled out. No other assumption is made of the noise,
and an outlier costs no more than any other lost bet.

That takes nine pairs at the least, however large the change. So a gross slowdown has a sign test of its own, which
assumes that noise alone doubles a pair's ratio at most one time in four. That holds even of processes that fall
at random into a fast and a slow mode, however far apart: the new one must be slow, and the old one fast.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from enum import StrEnum

import msgspec

RISK = 0.01
"""The chance that any interval of a check, after any number of pairs, misses its true ratio."""

# Each stakes a share of its wealth, and wins or loses all of that at a distance: (share, distance in thresholds).
_GAMBLERS = ((0.98, 1 / 8), (0.85, 0.75), (0.4, 1.5))
_PRECISION = 1e-5

_GROSS_RATIO = 2
_GROSS_BY_CHANCE = 1 / 4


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
        bounds = " ({:+.1%} to {:+.1%})".format(*(end - 1 for end in self.interval)) if self.interval else ""
        return f"{self.ratio - 1:+.1%}{bounds}"

    def rules_out(self, slowdown: float) -> bool:
        """Whether the interval shows that the time grew by less than this share."""
        return self.interval is not None and self.interval[1] < 1 + slowdown


class Tally:
    """The pairs so far."""

    def __init__(self, names: Sequence[str], threshold: float) -> None:
        self._threshold = threshold
        self._ratios: dict[str, list[float]] = {name: [] for name in names}
        self._latest: dict[str, SpeedComparison] = {}

    def add(self, ratios: Mapping[str, float]) -> None:
        for name, seen in self._ratios.items():
            seen.append(round(ratios[name], 6) or ratios[name])
            new, old = compare(name, seen, self._threshold, len(self._ratios)), self._latest.get(name)
            # Every interval holds at once, so a verdict outlasts later noise, and a large suite still ends.
            if not old or old.verdict is Speed.INCONCLUSIVE or new.verdict is not Speed.INCONCLUSIVE:
                self._latest[name] = new

    @property
    def comparisons(self) -> tuple[SpeedComparison, ...]:
        return tuple(self._latest.values())

    @property
    def undecided(self) -> int:
        return len(self._ratios) - sum(item.verdict is not Speed.INCONCLUSIVE for item in self._latest.values())

    @property
    def is_settled(self) -> bool:
        """Whether sampling can stop: every benchmark has a verdict, or one is grossly slower."""
        if not self.undecided:
            return True
        return any(_is_gross(ratios, self._threshold, len(self._ratios)) for ratios in self._ratios.values())


def compare(name: str, ratios: Sequence[float], threshold: float, benchmarks: int = 1) -> SpeedComparison:
    """`threshold` is the smallest slowdown that must not pass as `same`; `benchmarks` share the risk."""
    logs, limit = [math.log(ratio) for ratio in ratios], math.log1p(threshold)
    goal = math.log(2 * benchmarks / RISK)
    low, high = _lower_bound(logs, limit, goal), -_lower_bound([-x for x in logs], limit, goal)
    middle = min(max(statistics.median(logs), low), high)
    # Two builds of equal merit still differ a little, by layout alone: a change that is sure but trivial fails nobody.
    surely_slower = low > limit / 6 and middle >= limit / 2
    if surely_slower or _is_gross(ratios, threshold, benchmarks):
        verdict = Speed.SLOWER
    elif high < -limit / 6 and middle <= -limit / 2:
        verdict = Speed.FASTER
    else:
        verdict = Speed.SAME if -limit < low and high < limit else Speed.INCONCLUSIVE
    interval = (math.exp(low), math.exp(high)) if math.isfinite(high - low) else None
    return SpeedComparison(name=name, ratio=math.exp(middle), interval=interval, verdict=verdict, ratios=tuple(ratios))


def _is_gross(ratios: Sequence[float], threshold: float, benchmarks: int) -> bool:
    """Whether every pair so far took over twice the time allowed, and they are too many for that to be chance."""
    # The interval errs towards `slower` with half of the risk, which leaves the other half for this test.
    if _GROSS_BY_CHANCE ** len(ratios) > RISK / 2 / benchmarks:
        return False
    return min(ratios) > _GROSS_RATIO * (1 + threshold)


def _lower_bound(logs: Sequence[float], limit: float, goal: float) -> float:
    low, high = min(logs) - 2 * limit, max(logs)
    if not _is_ruled_out(logs, low, limit, goal):  # every bet is won in full here
        return -math.inf
    while high - low > _PRECISION:
        middle = (low + high) / 2
        low, high = (middle, high) if _is_ruled_out(logs, middle, limit, goal) else (low, middle)
    return low


def _is_ruled_out(logs: Sequence[float], supposed: float, limit: float, goal: float) -> bool:
    gaps = [(x - supposed) / limit for x in logs]
    wealth = (
        sum(math.log1p(share * (1 if gap > far else -1 if gap < -far else gap / far)) for gap in gaps)
        for share, far in _GAMBLERS
    )
    return sum(math.exp(min(each - goal, 10)) for each in wealth) >= len(_GAMBLERS)
