import pytest

from crosswarp.bench.timings import Timing
from crosswarp.pipeline.steps.bench.pairs import turn_length


@pytest.mark.parametrize(("longest", "turn"), [(1e-5, 0.025), (0.01, 0.1), (0.1, 1), (0.5, None), (None, None)])
def test_a_turn_holds_ten_of_the_longest_rounds(longest, turn):
    assert turn_length([Timing("short", 1e-6, 1e-6), Timing("long", 1e-6, longest)]) == turn
