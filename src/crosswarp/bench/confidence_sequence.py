"""A confidence sequence for the centre of a symmetric distribution: an interval that holds after every sample.

An ordinary confidence interval may be looked at once. This one may be looked at after each sample, so sampling can
stop as soon as it is narrow enough.

It is made by the method of "testing by betting". To test a candidate for the centre, start with a capital of 1, and
bet part of it that each next sample lies above the candidate. If the candidate is the true centre, the bet is fair,
and by Ville's inequality the capital ever reaches 1/p with a chance of at most p. So a candidate whose capital gets
that far is too low. Nothing else is assumed of the noise, and an outlier costs no more than any other lost bet.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple


class _Strategy(NamedTuple):
    stake: float
    """The share of the capital that is bet on each sample."""
    full_distance: float
    """How far from the candidate a sample must be, in units of `scale`, to win or lose the whole stake."""


# The capital is split evenly between these. The bold one decides quiet data quickly, and the cautious one noisy data.
_STRATEGIES = (_Strategy(0.98, 1 / 8), _Strategy(0.85, 0.75), _Strategy(0.4, 1.5))
_PRECISION = 1e-5  # where the bisection stops
# Capital is kept as its logarithm. This caps it far past the goal, so that `exp` can't overflow.
_LARGEST_EXPONENT = 10


def interval(samples: Sequence[float], scale: float, risk: float) -> tuple[float, float]:
    """Bound the centre of the samples. A bound is infinite while there are too few.

    `risk` is the chance that the interval ever misses the centre. `scale` is the size of the shifts that matter.
    """
    # The goal is the capital at which a candidate is rejected: 1/p, where each bound takes half of the risk as its p.
    log_goal = math.log(2 / risk)
    low = _lower_bound(samples, scale, log_goal)
    # The upper bound is the mirror image: the lower bound of the negated samples.
    high = -_lower_bound([-sample for sample in samples], scale, log_goal)
    return low, high


def _lower_bound(samples: Sequence[float], scale: float, log_goal: float) -> float:
    """Find the highest candidate that is too low, by bisection."""
    too_low = min(samples) - 2 * scale
    not_rejected = max(samples)
    # Every bet is won in full at this candidate, since 2 exceeds every `full_distance`. If even that doesn't reach the
    # goal, there are too few samples to reject any candidate.
    if not _is_too_low(too_low, samples, scale, log_goal):
        return -math.inf
    while not_rejected - too_low > _PRECISION:
        middle = (too_low + not_rejected) / 2
        if _is_too_low(middle, samples, scale, log_goal):
            too_low = middle
        else:
            not_rejected = middle
    return too_low


def _is_too_low(candidate: float, samples: Sequence[float], scale: float, log_goal: float) -> bool:
    """Tell whether betting that the samples lie above `candidate` would have reached the goal."""
    distances = [(sample - candidate) / scale for sample in samples]
    share_of_goal = 0.0
    for stake, full_distance in _STRATEGIES:
        log_capital = 0.0
        for distance in distances:
            # Comparisons, rather than `min` and `max`, because they are faster and this is the innermost loop.
            payoff = distance / full_distance
            if payoff > 1:
                payoff = 1
            elif payoff < -1:
                payoff = -1
            log_capital += math.log1p(stake * payoff)
        share_of_goal += math.exp(min(log_capital - log_goal, _LARGEST_EXPONENT))
    return share_of_goal / len(_STRATEGIES) >= 1
