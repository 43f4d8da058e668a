"""The fewest choices that meet every need."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")
MAX_TRIES = 20_000
"""The search is exact below this. Past it, the best found so far stands."""


def fewest(choices: Mapping[T, int], needs: Iterable[int]) -> list[T]:
    """A choice meets a need if their masks overlap. Earlier choices are preferred; a need that none meets is left."""
    masks = list(choices.values())
    options = {tuple(index for index, mask in enumerate(masks) if mask & need) for need in set(needs)} - {()}
    best: tuple[int, ...] | None = None
    tries = 0

    def search(chosen: tuple[int, ...], unmet: list[tuple[int, ...]]) -> None:
        nonlocal best, tries
        tries += 1
        if not unmet:
            best = chosen
            return
        for index in unmet[0]:
            if best is None or (len(chosen) + 1 < len(best) and tries < MAX_TRIES):
                search((*chosen, index), [need for need in unmet if index not in need])

    search((), sorted(options, key=lambda need: (len(need), need)))
    return [choice for index, choice in enumerate(choices) if index in (best or ())]
