"""One C-family file as ROCm's compilers see it."""

import re
from collections.abc import Iterator
from functools import cached_property

from crosswarp.findings import Finding
from crosswarp.guards.code import Code, code_of
from crosswarp.guards.expansion import Definition
from crosswarp.guards.expression import integer
from crosswarp.guards.logic import may, must
from crosswarp.guards.places import Place
from crosswarp.guards.project import Project
from crosswarp.guards.scope import Scope
from crosswarp.guards.space import Space, union
from crosswarp.matrix.archs import Backend

HAZARD = "hazard"
CONSTANT = r"\bconst(?:expr)?\b[\w: ]{0,60} "
"""What stands before a constant's name where it is declared."""
_CONSTANT = re.compile(rf"{CONSTANT}(\w++)\s*+=([^;,]{{0,60}});")


def wide_archs(space: Space) -> int:
    """The device passes with 64 lanes: every gfx arch before RDNA."""
    chips = space.archs[Backend.ROCM].steps.items()
    return union(mask for chip, mask in chips if chip.known and chip.first[0] < 0x1000)


def arch_in(space: Space, mask: int) -> str:
    """The newest gfx arch among these configurations."""
    return next(
        chip.name for chip, its in reversed(space.archs[Backend.ROCM].steps.items()) if chip.known and its & mask
    )


class File:
    """Nothing is lexed until it is asked for, so a rule looks at `data` first."""

    def __init__(self, project: Project, path: str) -> None:
        self.project, self.path, self.space = project, path, project.space
        self.data = project.read(path)

    @cached_property
    def scope(self) -> Scope:
        return self.project.scope(self.path)

    @cached_property
    def code(self) -> Code:
        return code_of(self.scope.source)

    def on_rocm(self, offset: int) -> int:
        """The supported and downstream ROCm configurations that compile this, whatever the unknown macros are."""
        rocm = self.space.backends[Backend.ROCM] & self.space.required & self.scope.passes
        branch = self.scope.source.branch_at(offset)
        if branch and offset < branch.directive.end:
            return rocm & must(self.scope.taken(branch.chain.parent)) & may(self.scope.tested(branch))
        return rocm & must(self.scope.taken(branch))

    def matches(self, pattern: re.Pattern[str], within: int = -1) -> Iterator[tuple[re.Match[str], int]]:
        """Each match in code that ROCm compiles, with the configurations that do."""
        for match in pattern.finditer(self.code.text):
            if where := self.on_rocm(match.start()) & within:
                yield match, where

    def literal(self, word: str, offset: int, where: int) -> str | None:
        """The integer literal that a word is in all these configurations: itself, or as a macro or a constant."""
        word = word.strip("() ")
        if not word.isidentifier():
            return word if integer(word) else None
        cases = self.scope.meanings.at(word, offset).items()
        bodies = {" ".join(case.body) for case, when in cases if isinstance(case, Definition) and may(when) & where}
        constants = self._constants.get(word, {}).items()
        bodies |= {body for body, declared in constants if declared & where}
        body = bodies.pop().strip("() ") if len(bodies) == 1 else ""
        return body if integer(body) else None

    @cached_property
    def _constants(self) -> dict[str, dict[str, int]]:
        """Each one's values, with where it has them."""
        found: dict[str, dict[str, int]] = {}
        for match in _CONSTANT.finditer(self.code.text):
            values = found.setdefault(match[1], {})
            values[match[2]] = values.get(match[2], 0) | may(self.scope.compiled_at(match.start()))
        return found

    def hazard(self, offset: int, rule: str, message: str, suggestion: str) -> Finding:
        place = Place(self.path, self.scope.source.line_at(offset), self.code.quote(offset, offset))
        return place.finding(HAZARD, rule, message, suggestion)
