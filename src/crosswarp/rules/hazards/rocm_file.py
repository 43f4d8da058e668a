"""Tells which lines of a C-family file ROCm compiles, so that the hazard rules skip CUDA-only code.

    #ifndef USE_ROCM
    a();    // never compiled on ROCm, so not reported
    #elif MY_FLAG
    b();    // *maybe* compiled: it depends on an *unknown* macro, which only the build sets
    #endif
    c();    // *surely* compiled, whatever the unknown macros are

The answer may differ between ROCm versions, archs and compiler passes. So it is a set of configurations, as a bit
mask, which this package calls `where`. `must(truth)` gives the configurations in which a condition surely holds, and
`may(truth)` those in which it maybe holds.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property

from crosswarp.backends import ROCM
from crosswarp.preprocessor import ALWAYS, USE_ROCM, Branch, Scope, Truth, code_of, may, must
from crosswarp.rules.checked_file import CheckedFile
from crosswarp.rules.hazards.constants import Constants
from crosswarp.rules.model import Problem

ROCM_BUILD_MACROS = (USE_ROCM, "__HIP_PLATFORM_AMD__", "ROCM_VERSION", "TORCH_HIP_VERSION")
"""The macros that every ROCm build is taken to define."""

# An unknown macro with such a name, like MY_USE_HIP, is likely the project's own way to tell the backends apart.
# HIP, AMD and NV must not follow a letter, so that CHIP and CONV don't match.
_BACKEND_IN_NAME = re.compile(r"CUDA|ROCM|NVCC|NVIDIA|(?<![A-Z])(?:HIP|AMD|NV)", re.IGNORECASE)


def rocm_file(file: CheckedFile) -> "RocmFile":
    """Return ROCm's view of a file, which all rules share. This lexes the file, so call `code_mentions` first."""
    return file.cached(_make_rocm_file)


def _make_rocm_file(file: CheckedFile) -> "RocmFile":
    return RocmFile(file.scope)


class RocmFile:
    """Tells which ROCm configurations compile each part of a file."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.project = scope.project
        self.space = scope.project.space
        self.code = code_of(scope.source)
        """The source with its comments and literals replaced by spaces, and its structure of functions and blocks."""
        self.constants = Constants(scope)
        self._rocm_builds = self.space.backends[ROCM] & self.space.required & scope.passes
        """The supported and downstream ROCm configurations that may see this file."""

    def surely_compiled(self, offset: int) -> int:
        """Find the ROCm configurations that compile an offset, whatever the unknown macros are."""
        branch = self.scope.source.branch_at(offset)
        if branch and offset < branch.directive.end:
            # The offset is in the branch's condition, which the preprocessor evaluates even if the branch is not taken.
            return (
                self._rocm_builds
                & must(self.scope.taken(branch.chain.parent))
                & may(self.scope.reaches_condition(branch))
            )
        return self._rocm_builds & must(self.scope.taken(branch))

    def maybe_compiled(self, offset: int) -> int:
        """Find the ROCm configurations that compile an offset for some value of the unknown macros."""
        branch = self.scope.source.branch_at(offset)
        if branch and offset < branch.directive.end:
            return self._rocm_builds & may(
                self.scope.reaches_condition(branch)
            )  # the offset is in the branch's condition
        return self._rocm_builds & may(self.scope.taken(branch))

    def matches(
        self, pattern: re.Pattern[str], within: int = ALWAYS, *, surely: bool = False
    ) -> Iterator[tuple[re.Match[str], int]]:
        """Yield each match in the code that ROCm may compile, with the mask of the configurations that compile it.

        With `surely`, the code must be surely compiled. Only the configurations in `within` count.
        Comments and literals never match.
        """
        compiled = self.surely_compiled if surely else self.maybe_compiled
        for match in pattern.finditer(self.code.text):
            where = compiled(match.start()) & within
            if where:
                yield match, where

    @cached_property
    def code_conditions(self) -> set[Truth]:
        """The condition under which each run of code between two directives is compiled. Empty runs are skipped."""
        directives = self.scope.source.directives
        starts = [0] + [directive.end for directive in directives]
        ends = [directive.start for directive in directives] + [len(self.code.text)]
        any_word = re.compile(r"\w")
        conditions = set()
        for start, end in zip(starts, ends, strict=True):
            word = any_word.search(self.code.text, start, end)
            if word:
                conditions.add(self.scope.compiled_at(word.start()))
        return conditions

    def statement_start(self, offset: int) -> int:
        """Find where the statement that holds an offset begins."""
        index = bisect_right(self._statement_starts, offset) - 1
        return self._statement_starts[index]

    @cached_property
    def _statement_starts(self) -> list[int]:
        return [0] + [separator.end() for separator in re.finditer("[;{}]", self.code.text)]

    def problem(self, offset: int, message: str, suggestion: str) -> Problem:
        """Make a problem at an offset.

        It is marked as unsure if the line is under an unknown macro like MY_USE_CUDA, which may exclude it from ROCm.
        """
        is_sure = True
        if not self.surely_compiled(offset):
            suggestion += "; if ROCm never compiles this line, list the flag that decides it under `defines`"
            is_sure = not self._is_under_unknown_backend_macro(offset)
        return Problem(
            line=self.scope.source.line_at(offset),
            source=self.code.quote(offset, offset),
            message=message,
            suggestion=suggestion,
            is_sure=is_sure,
        )

    def _is_under_unknown_backend_macro(self, offset: int) -> bool:
        """Tell whether an `#if` that controls an offset is unknown on ROCm, and tests a macro named after a backend."""
        where = self.maybe_compiled(offset)
        branch = self.scope.source.branch_at(offset)
        while branch:
            # The earlier branches of a chain count too, because they must be false for this branch to be taken.
            for controlling_branch in branch.chain.branches[: branch.index + 1]:
                truth = self.scope.condition(controlling_branch).truth
                is_undecided = where & may(truth) & ~must(truth)
                if is_undecided and self._names_backend(controlling_branch):
                    return True
            branch = branch.chain.parent
        return False

    def _names_backend(self, branch: Branch) -> bool:
        for token in self.scope.tokens(branch):
            if token not in ROCM_BUILD_MACROS and _BACKEND_IN_NAME.search(token):
                return True
        return False
