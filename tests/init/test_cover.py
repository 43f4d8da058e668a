import random
from itertools import combinations

from crosswarp.init.cover import fewest


def test_no_smaller_choice_would_do():
    seeded = random.Random(8)
    for _ in range(300):
        choices = {name: seeded.getrandbits(12) & seeded.getrandbits(12) for name in "abcdefgh"}
        needs = [1 << seeded.randrange(12) | 1 << seeded.randrange(12) for _ in range(8)]

        def met(names, choices=choices, needs=needs):
            return [any(choices[name] & need for name in names) for need in needs]

        chosen = fewest(choices, needs)
        assert met(chosen) == met(choices)
        assert not chosen or all(met(fewer) != met(choices) for fewer in combinations(choices, len(chosen) - 1))
