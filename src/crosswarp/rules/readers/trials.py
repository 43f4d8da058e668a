"""Where a comparison in Python or CMake holds, found by trying it on each version."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from crosswarp.backends import BACKENDS
from crosswarp.preprocessor.axes import LAST, Point
from crosswarp.preprocessor.bdd import NEVER, Logic, Truth
from crosswarp.preprocessor.configurations import Axis, Space
from crosswarp.preprocessor.project import Project
from crosswarp.rules.formulas import Formula, Mistake
from crosswarp.versions import ANY

TORCH = "torch"
_LAST_BUILD = 999_999


class Trials(NamedTuple):
    space: Space
    logic: Logic

    def axis(self, subject: str) -> Axis:
        """`subject` is `cuda`, `rocm` or `torch`."""
        return self.space.torch if subject == TORCH else self.space.toolkits[BACKENDS[subject]]

    def leaf(self, text: str, subject: str, answer: Callable[[Point | None], bool | None]) -> Formula:
        """`answer` is given None for a build without that toolkit, and returns None where the test fails to run."""
        axis, true, false, home = self.axis(subject), NEVER, NEVER, NEVER
        named = _named(text)
        for span, mask in axis.steps.items():
            # A patch may be a build number, as in 12.4.131. And two ends don't say whether one between equals 2.5.1.
            last = (*span.last[:2], _LAST_BUILD) if span.last[2] == LAST else span.last
            answers = set(map(answer, {span.first, last, *(point for point in named if span.first < point < last)}))
            home |= mask
            true |= mask * (answers != {False})
            false |= mask * (answers != {True})
        absent = None if subject == TORCH else answer(None)
        elsewhere = NEVER if absent is None else self.space.everything & ~home
        truth: Truth = true & ~false | elsewhere * bool(absent) | true & false & self.logic.unknown(text)
        return Formula(text, axis=axis, truth=truth, home=home, elsewhere=elsewhere)


def _named(text: str) -> list[Point]:
    """The versions that the numbers in a comparison may spell."""
    words = "".join(character if character in "0123456789" else " " for character in text).split()
    numbers = [int(word) for word in words if len(word) < 7]
    return [(*numbers[at : at + size], 0, 0)[:3] for at in range(len(numbers)) for size in (1, 2, 3)]


@lru_cache(maxsize=1)
def _with_torch(project: Project) -> Space:
    return Space(project.matrix)


def trials(project: Project, *, torch: bool) -> Trials:
    """The project's own space may not tell torch versions apart."""
    is_merged = torch and len(project.space.torch.steps) == 1 and project.matrix.support.torch != ANY
    return Trials(_with_torch(project) if is_merged else project.space, Logic())


def as_strings(text: str, suggestion: str) -> Mistake:
    message = f'`{text}` compares versions as strings, and as strings "9" is above "10"'
    return Mistake("string-version", message, suggestion)
