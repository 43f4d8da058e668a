import random

from crosswarp.init.cover import greedy_cover


def met(names, choices, needs):
    return [any(choices[name] & need for name in names) for need in needs]


def test_every_need_that_can_be_met_is_met():
    seeded = random.Random(8)
    for _ in range(300):
        choices = {name: seeded.getrandbits(12) & seeded.getrandbits(12) for name in "abcdefgh"}
        needs = [1 << seeded.randrange(12) | 1 << seeded.randrange(12) for _ in range(8)]
        chosen = greedy_cover(choices, needs)
        assert met(chosen, choices, needs) == met(choices, choices, needs)
        assert len(chosen) <= len(set(needs))


def test_the_choice_that_meets_most_is_taken_and_the_earlier_wins_a_tie():
    choices = {"narrow": 0b001, "first": 0b100, "second": 0b100, "wide": 0b011}
    assert greedy_cover(choices, [0b001, 0b010, 0b100, 0b1000]) == ["first", "wide"]
