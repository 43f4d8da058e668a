"""One C-family file as ROCm's compilers see it."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property

from crosswarp.backends import ROCM
from crosswarp.findings import Finding
from crosswarp.preprocessor.bdd import Truth, may, must
from crosswarp.preprocessor.code import Code, code_of
from crosswarp.preprocessor.configurations import Space, union
from crosswarp.preprocessor.expansion import Definition
from crosswarp.preprocessor.project import Project
from crosswarp.preprocessor.scope import Scope
from crosswarp.preprocessor.toolchain_macros import USE_ROCM
from crosswarp.rules.places import Place

HAZARD = "hazard"
UNCHECKED = "unchecked"
ON_ROCM = (USE_ROCM, "__HIP_PLATFORM_AMD__", "ROCM_VERSION", "TORCH_HIP_VERSION")
"""The macros that every ROCm build is taken to define."""
CONSTANT = r"\bconst(?:expr)?\b[\w: ]* "
"""What stands before a constant's name where it is declared."""
_CONSTANT = re.compile(rf"{CONSTANT}(\w++)\s*+=([^;,=]*+);")
_WORD = re.compile(r"\w")
_BACKEND_SWITCH = re.compile(r"CUDA|ROCM|NVCC|NVIDIA|(?<![A-Z])(?:HIP|AMD|NV)", re.IGNORECASE)
"""An unknown macro with such a name is likely the project's own way to tell the backends apart."""


def wide_archs(space: Space) -> int:
    """The device passes with 64 lanes: every gfx arch before RDNA."""
    chips = space.archs[ROCM].steps.items()
    return union(mask for chip, mask in chips if chip.known and chip.first[0] < 0x1000)


def arch_in(space: Space, mask: int) -> str:
    """The newest gfx arch among these configurations."""
    return next(chip.name for chip, its in reversed(space.archs[ROCM].steps.items()) if chip.known and its & mask)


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
        rocm = self.space.backends[ROCM] & self.space.required & self.scope.passes
        branch = self.scope.source.branch_at(offset)
        if branch and offset < branch.directive.end:
            return rocm & must(self.scope.taken(branch.chain.parent)) & may(self.scope.tested(branch))
        return rocm & must(self.scope.taken(branch))

    def maybe_on_rocm(self, offset: int) -> int:
        """Those that compile this for some value of the unknown macros, such as a feature flag."""
        rocm = self.space.backends[ROCM] & self.space.required & self.scope.passes
        branch = self.scope.source.branch_at(offset)
        if branch and offset < branch.directive.end:
            return rocm & may(self.scope.tested(branch))
        return rocm & may(self.scope.taken(branch))

    @cached_property
    def code_conditions(self) -> set[Truth]:
        """Where each stretch of code between the directives is compiled."""
        directives = self.scope.source.directives
        starts = [0, *(directive.end for directive in directives)]
        ends = [*(directive.start for directive in directives), len(self.code.text)]
        conditions = set()
        for start, end in zip(starts, ends, strict=True):
            word = _WORD.search(self.code.text, start, end)
            if word:
                conditions.add(self.scope.compiled_at(word.start()))
        return conditions

    def matches(
        self, pattern: re.Pattern[str], within: int = -1, *, surely: bool = False
    ) -> Iterator[tuple[re.Match[str], int]]:
        """Yield each match in code that ROCm may compile, or surely does, with those configurations."""
        compiled = self.on_rocm if surely else self.maybe_on_rocm
        for match in pattern.finditer(self.code.text):
            if where := compiled(match.start()) & within:
                yield match, where

    def values(self, word: str, offset: int, where: int) -> dict[str, int]:
        """Find what a word may stand for, as itself, a macro or a constant, with the configurations where it does."""
        word = word.strip("() ")
        if not word.isidentifier():
            return {word: where}
        cases = self._declarations(word, offset, where)
        for case, when in self.scope.meanings.at(word, offset).items():
            if isinstance(case, Definition):
                cases.append((" ".join(case.body), may(when)))
        values: dict[str, int] = {}
        for body, when in cases:
            if when & where:
                value = body.strip("() ")
                values[value] = values.get(value, 0) | (when & where)
        return values

    def _declarations(self, name: str, offset: int, where: int) -> list[tuple[str, int]]:
        """List the values of the constant that a name means here. The function's own hides any other."""
        by_function = self._constants.get(name, {})
        # A macro's body may be expanded in any function.
        if self.code.directive_at(offset):
            declared = [one for some in by_function.values() for one in some]
            return [(one[2], may(self.scope.compiled_at(one.start()))) for one in declared]
        function = self.code.block_at(offset).function
        local = [] if function is None else by_function.get(function, [])
        cases = []
        for one in reversed(local):
            if one.start() < offset:
                compiled = self.scope.compiled_at(one.start())
                cases.append((one[2], may(compiled) & where))
                where &= ~must(compiled)
        for one in by_function.get(None, []):
            cases.append((one[2], may(self.scope.compiled_at(one.start())) & where))
        return cases

    @cached_property
    def _constants(self) -> dict[str, dict[int | None, list[re.Match[str]]]]:
        """Each constant's declarations, by the function that holds them, if one does."""
        found: dict[str, dict[int | None, list[re.Match[str]]]] = {}
        for match in _CONSTANT.finditer(self.code.text):
            function = self.code.block_at(match.start()).function
            found.setdefault(match[1], {}).setdefault(function, []).append(match)
        return found

    def statement_start(self, offset: int) -> int:
        """Find where the statement that holds an offset begins."""
        return self._statements[bisect_right(self._statements, offset) - 1]

    @cached_property
    def _statements(self) -> list[int]:
        return [0, *(end.end() for end in re.finditer("[;{}]", self.code.text))]

    def hazard(self, offset: int, rule: str, message: str, suggestion: str) -> Finding:
        """Make a finding. Under a flag that may be the project's switch between backends, it is only `unchecked`."""
        place = Place(self.path, self.scope.source.line_at(offset), self.code.quote(offset, offset))
        if self.on_rocm(offset):
            return place.finding(HAZARD, rule, message, suggestion)
        kind = UNCHECKED if self._is_under_backend_switch(offset) else HAZARD
        suggestion += "; if ROCm never compiles this line, list the flag that decides it under `defines`"
        return place.finding(kind, rule, message, suggestion)

    def _is_under_backend_switch(self, offset: int) -> bool:
        """Whether a condition around an offset is undecided on ROCm, and is named after a backend."""
        rocm = self.maybe_on_rocm(offset)
        branch = self.scope.source.branch_at(offset)
        while branch:
            for one in branch.chain.branches[: branch.index + 1]:
                truth = self.scope.condition(one).truth
                if rocm & may(truth) & ~must(truth) and any(map(self._may_be_switch, self.scope.tokens(one))):
                    return True
            branch = branch.chain.parent
        return False

    @staticmethod
    def _may_be_switch(name: str) -> bool:
        return name not in ON_ROCM and bool(_BACKEND_SWITCH.search(name))
