import json
import math
import random

import pytest

from crosswarp.bench.comparison import RISK, Speed, Tally, compare
from tests.support import REPOSITORY

# Of one process's logarithmic time. A pair's is the difference of two.
NOISES = {
    "normal": lambda chance: chance.gauss(0, 0.02),
    "two-modes": lambda chance: chance.choice((0, 0.08)) + chance.gauss(0, 0.001),
    "outliers": lambda chance: chance.gauss(0, 0.005) + (chance.random() < 0.1) * chance.expovariate(3),
}


def pairs(noise, seed, ratio=1):
    chance = random.Random(seed)
    return lambda: ratio * math.exp(NOISES[noise](chance) - NOISES[noise](chance))


def sample(draws, most=400):
    tally = Tally(list(draws), 0.03)
    for _ in range(most):
        if tally.undecided:
            tally.add({name: draw() for name, draw in draws.items()})
    return {item.name: item.verdict for item in tally.comparisons}


@pytest.mark.parametrize(
    ("ratio", "verdict"),
    [(1, "same"), (1.01, "same"), (1.02, "slower"), (1.03, "slower"), (50, "slower"), (0.97, "faster")],
)
def test_exact_times(ratio, verdict):
    found = compare("f", [ratio] * 15, 0.03)
    assert (found.verdict, found.ratio) == (verdict, pytest.approx(ratio))
    assert found.interval[0] < ratio < found.interval[1]


def test_few_pairs_decide_nothing_and_more_benchmarks_need_more():
    def needed(benchmarks):
        return next(n for n in range(1, 99) if compare("f", [2] * n, 0.03, benchmarks).interval)

    assert [needed(count) for count in (1, 10, 100)] == [9, 13, 16]
    assert compare("f", [2] * 8, 0.03).verdict is Speed.INCONCLUSIVE


@pytest.mark.parametrize("noise", NOISES)
def test_an_interval_seldom_misses_however_often_it_is_looked_at(noise, monkeypatch):
    monkeypatch.setattr("crosswarp.bench.comparison.RISK", 0.2)  # so that a few trials can show a breach
    missed = 0
    for seed in range(80):
        draw = pairs(noise, seed, 1.05)
        ratios = [draw() for _ in range(25)]
        intervals = (compare("f", ratios[:count], 0.03).interval for count in range(1, 26))
        missed += any(interval and not interval[0] <= 1.05 <= interval[1] for interval in intervals)
    assert missed <= 0.2 * 80


@pytest.mark.parametrize("noise", NOISES)
def test_three_percent_is_found_among_unchanged_benchmarks(noise):
    for seed in range(0, 20, 4):
        draws = {name: pairs(noise, seed + index, 1.03 if name == "a" else 1) for index, name in enumerate("abc")}
        verdicts = sample(draws)
        assert verdicts.pop("a") is Speed.SLOWER
        assert set(verdicts.values()) <= {Speed.SAME, Speed.INCONCLUSIVE}


def test_a_large_unchanged_suite_raises_no_alarm():
    draws = {str(seed): pairs("two-modes", seed) for seed in range(300)}
    assert set(sample(draws, most=22).values()) <= {Speed.SAME, Speed.INCONCLUSIVE}


@pytest.mark.parametrize(("benchmarks", "needed"), [(1, 4), (10, 6), (100, 8)])
def test_a_gross_slowdown_is_decided_in_few_pairs(benchmarks, needed):
    assert compare("f", [10] * needed, 0.03, benchmarks).verdict is Speed.SLOWER
    assert compare("f", [10] * (needed - 1), 0.03, benchmarks).verdict is Speed.INCONCLUSIVE


def test_modes_ten_times_apart_seldom_look_like_a_gross_slowdown():
    chance = random.Random(0)
    alarms = 0
    for _ in range(4000):
        ratios = [chance.choice((1, 10)) / chance.choice((1, 10)) for _ in range(4)]
        alarms += compare("f", ratios, 0.03).verdict is Speed.SLOWER
    assert alarms / 4000 <= RISK


def test_a_verdict_outlasts_later_noise():
    tally = Tally(["f"], 0.03)
    for ratio in [1.1] * 9 + [0.5]:
        tally.add({"f": ratio})
    assert (tally.comparisons[0].verdict, tally.undecided) == (Speed.SLOWER, 0)


def test_recorded_pairs_resampled():
    record = json.loads((REPOSITORY / "benchmarks/gate_h100.json").read_text())
    chance = random.Random(0)

    def alarms(ratios):
        return sum(sample({"f": lambda: chance.choice(ratios)})["f"] is Speed.SLOWER for _ in range(100)) / 100

    unchanged = record["unchanged"]["bf16-512[pgemm]"]
    either_way = unchanged + [1 / ratio for ratio in unchanged]  # the builds are the same, so either may be the new one
    assert alarms(unchanged) <= RISK
    assert alarms([1.03 * ratio for ratio in either_way]) >= 0.95
    assert alarms(record["planted"]["bf16-512[pgemm]"]) >= 0.95
