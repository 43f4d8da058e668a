"""Finds where a comparison in Python or CMake holds, by trying it on each version.

These languages have too many ways to write a comparison for us to solve one. But there are few versions, so a reader
gives us a function that answers for one version, and we call it on them all.
"""

import re
from collections.abc import Callable, Iterable

from crosswarp.backends import BACKENDS
from crosswarp.preprocessor import LAST, NEVER, Axis, Bdd, Point, Project, Space, Span, Truth
from crosswarp.rules.formulas import Formula
from crosswarp.versions import ANY

TORCH = "torch"
"""The product that is not a backend. A product is what a version belongs to: torch, or a backend by its name."""

VersionPredicate = Callable[[Point | None], bool | None]
"""Evaluates a comparison for a version, or for None: a build without that toolkit. It returns None if that fails."""

# A patch may be a build number, as in 12.4.131. None has more digits than this.
_PATCH_DIGITS = 6
_HIGHEST_PATCH = 10**_PATCH_DIGITS - 1


class Trials:
    """Tries the comparisons of one file."""

    def __init__(self, project: Project, *, tests_torch: bool) -> None:
        self.space = project.space
        # For speed, the project's space merges all torch versions unless a directive tests them.
        is_torch_merged = len(self.space.torch.steps) == 1 and project.matrix.support.torch != ANY
        if tests_torch and is_torch_merged:
            self.space = project.once(_space_with_torch_versions)
        self._logic = Bdd()

    def leaf(self, text: str, product: str, answer: VersionPredicate) -> Formula:
        """Make the formula for a comparison of a product's version."""
        axis = self._axis(product)
        named = _versions_named(text)
        home = NEVER
        may_be_true = NEVER
        may_be_false = NEVER
        for span, mask in axis.steps.items():
            answers = {answer(version) for version in _samples(span, named)}
            home |= mask
            if answers != {False}:
                may_be_true |= mask
            if answers != {True}:
                may_be_false |= mask

        surely_true = may_be_true & ~may_be_false
        undecided = may_be_true & may_be_false
        truth: Truth = surely_true | (undecided & self._logic.unknown(text))

        # Every build has a torch, but not every build has this toolkit.
        answer_without = None if product == TORCH else answer(None)
        elsewhere = NEVER
        if answer_without is not None:
            elsewhere = self.space.everything & ~home
        if answer_without:
            truth |= elsewhere
        return Formula(text, axis=axis, truth=truth, home=home, elsewhere=elsewhere)

    def _axis(self, product: str) -> Axis:
        if product == TORCH:
            return self.space.torch
        return self.space.toolkits[BACKENDS[product]]


def _space_with_torch_versions(project: Project) -> Space:
    return Space(project.matrix)


def _samples(span: Span, named: list[Point]) -> set[Point]:
    """Choose the versions to try within a span: its two ends, and any between them that the comparison names.

    The ends alone would not show that `== "2.5.1"` is true for one version of 2.5.
    """
    major, minor, patch = span.last
    if patch == LAST:
        patch = _HIGHEST_PATCH
    last = (major, minor, patch)
    between = [version for version in named if span.first < version < last]
    return {span.first, last, *between}


def _versions_named(text: str) -> list[Point]:
    """List the versions that a comparison may spell: every run of one, two or three of its numbers."""
    numbers = [int(digits) for digits in re.findall("[0-9]+", text) if len(digits) <= _PATCH_DIGITS]
    versions = []
    for start in range(len(numbers)):
        for length in (1, 2, 3):
            versions.append(padded(numbers[start : start + length]))
    return versions


def padded(numbers: Iterable[int]) -> Point:
    """Make a major, a minor and a patch from any count of numbers, so that 12.4 equals 12.4.0."""
    return (*numbers, 0, 0)[:3]
