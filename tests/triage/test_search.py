from hypothesis import given, settings
from hypothesis import strategies as st

from crosswarp.triage import search


def tries_to_find(weights, answer):
    low, high, left, count = -1, len(weights) - 1, search.allowed_tries(len(weights)), 0
    while high - low > 1:
        at = low + 1 + search.split(weights[low + 1 : high + 1], left - count)
        assert low < at < high
        low, high = (low, at) if at >= answer else (at, high)
        count += 1
    assert high == answer
    return count


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(-30, 30).map(lambda power: 2**power), min_size=1, max_size=70))
def test_no_weights_cost_more_than_two_tries_over_plain_bisection(weights):
    worst = max(tries_to_find(weights, answer) for answer in range(len(weights)))
    assert worst <= (len(weights) - 1).bit_length() + 2


def test_a_good_guess_takes_the_culprit_and_its_parent():
    for answer in range(31):
        assert tries_to_find([1000 if at == answer else 1 for at in range(31)], answer) <= 2


def test_a_stretch_with_one_other_cause_is_not_searched():
    assert search.step_around(0, 20, {1: "a", 19: "a"}) is None
    assert search.step_around(0, 20, {1: "a", 19: "b"}) == 10
    assert search.step_around(0, 20, {10: "a"}) == 15
    assert search.step_around(0, 20, {10: "a", 19: "a"}) == 5
