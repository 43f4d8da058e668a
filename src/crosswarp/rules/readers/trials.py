"""Finds the configurations in which a Python or CMake comparison is true, by evaluating it for each version.

These languages have too many ways to write a comparison for us to solve it symbolically. But there are few versions, so
a reader passes a function that evaluates the comparison for one version, and this module calls it for all of them.

A `Point` is a version as (major, minor, patch). A *span* is a range of them, such as all of 12.4.x, and an *axis* maps
each span of one product to the mask of its configurations.
"""

import re
from collections.abc import Callable, Iterable

from crosswarp.backends import BACKENDS
from crosswarp.preprocessor import LAST, NEVER, Axis, Bdd, Point, Project, Space, Span, Truth
from crosswarp.rules.formulas import Formula
from crosswarp.versions import ANY

TORCH = "torch"
"""torch's name as a product. A product is what a version belongs to: torch, or a backend by its name."""

VersionPredicate = Callable[[Point | None], bool | None]
"""Evaluates a comparison for a version. The argument None is a build without the toolkit; the result None, an error."""

# A patch may be a build number, as in 12.4.131. No build number has more digits than this.
_PATCH_DIGITS = 6
_HIGHEST_PATCH = 10**_PATCH_DIGITS - 1


class Trials:
    """Evaluates one file's comparisons for every version."""

    def __init__(self, project: Project, *, tests_torch: bool) -> None:
        self.space = project.space
        # For speed, the project's space merges all torch versions unless an `#if` tests them. A file that tests torch's
        # version needs a space that keeps them apart.
        is_torch_merged = len(self.space.torch.steps) == 1 and project.matrix.support.torch != ANY
        if tests_torch and is_torch_merged:
            self.space = project.once(_space_with_torch_versions)
        self._bdd = Bdd()

    def leaf(self, text: str, product: str, evaluate: VersionPredicate) -> Formula:
        """Make the formula for a comparison of a product's version."""
        axis = self._axis(product)
        named_versions = _versions_named(text)
        home = NEVER
        may_be_true = NEVER
        may_be_false = NEVER
        for span, mask in axis.steps.items():
            answers = {evaluate(version) for version in _samples(span, named_versions)}
            home |= mask
            if answers != {False}:
                may_be_true |= mask
            if answers != {True}:
                may_be_false |= mask

        surely_true = may_be_true & ~may_be_false
        undecided = may_be_true & may_be_false
        # Where the answer varies within a span, or evaluation failed, the result is a new unknown.
        truth: Truth = surely_true | (undecided & self._bdd.unknown(text))

        # Every build has a torch, but not every build has this toolkit.
        answer_without_toolkit = None if product == TORCH else evaluate(None)
        elsewhere = NEVER
        if answer_without_toolkit is not None:
            elsewhere = self.space.everything & ~home
        if answer_without_toolkit:
            truth |= elsewhere
        return Formula(text, axis=axis, truth=truth, home=home, elsewhere=elsewhere)

    def _axis(self, product: str) -> Axis:
        if product == TORCH:
            return self.space.torch
        return self.space.toolkits[BACKENDS[product]]


def _space_with_torch_versions(project: Project) -> Space:
    return Space(project.matrix)


def _samples(span: Span, named_versions: list[Point]) -> set[Point]:
    """Choose the versions to try within a span: its two ends, and any between them that the comparison names.

    The ends alone would not show that `== "2.5.1"` is true for one version of 2.5.
    """
    major, minor, patch = span.last
    if patch == LAST:  # LAST stands for any later patch, and a build number can be far higher than LAST
        patch = _HIGHEST_PATCH
    last = (major, minor, patch)
    between = [version for version in named_versions if span.first < version < last]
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
