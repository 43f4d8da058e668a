"""Picks a few choices that between them meet every need. This is the greedy algorithm for set cover.

For example, the choices {a: 0b001, b: 0b011, c: 0b100} and the needs [0b001, 0b010, 0b100] give [b, c].
"""

from collections.abc import Iterable, Mapping
from typing import TypeVar

Choice = TypeVar("Choice")


def greedy_cover(choices: Mapping[Choice, int], needs: Iterable[int]) -> list[Choice]:
    """Repeatedly take the choice that meets the most unmet needs. Return the taken choices in their original order.

    Each choice has a bit mask, and each need is a bit mask. A choice meets a need if they share a bit. The earlier
    choice wins a tie. A need that no choice meets is ignored.
    """
    unmet = set()
    for need in needs:
        if any(mask & need for mask in choices.values()):
            unmet.add(need)

    def needs_met_by(choice: Choice) -> set[int]:
        return {need for need in unmet if need & choices[choice]}

    taken = set()
    while unmet:
        best = max(choices, key=lambda choice: len(needs_met_by(choice)))
        taken.add(best)
        unmet -= needs_met_by(best)
    return [choice for choice in choices if choice in taken]
