"""Guesses how likely each commit is to be the culprit. A wrong guess costs a few builds, and never changes the answer.

Every commit starts with a weight of 1, and each clue multiplies that. For the error `'kTile' was not declared`, the
one commit whose diff has `kTile` weighs about 30, and one that changes nothing which the broken variant compiles, 0.02.

The bisection tries the heavier commits sooner (see `search`). The *broken variant* is the one whose step fails.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property

from crosswarp.errors import CrosswarpError
from crosswarp.git.calls import GitError
from crosswarp.pipeline.affected import find_impact
from crosswarp.triage.commit_runner import CommitRunner
from crosswarp.triage.evidence import Failure
from crosswarp.triage.model import FailingLine

_MOST_WEIGHED = 64
"""In a longer range, every commit weighs the same, because reading that many diffs would take too long."""

# The factor by which each clue multiplies a commit's weight.
_CHANGES_NOTHING_IN_VARIANT = 0.02
_AFFECTS_ONLY_BROKEN_VARIANT = 4
_TOUCHES_FAILING_FILE = 3
_TOUCHES_INCLUDED_FILE = 2
_WROTE_FAILING_LINE = 20
_EDITS_NAME_IN_ERROR = 30
_EDITS_NAME_ON_LINE = 10
_BROKE_ANOTHER_STEP = 1000

# An identifier of three characters or more. In the flag `-DUSE_ROCM`, it is `USE_ROCM`.
_IDENTIFIER = re.compile(rb"(?:-D)?([A-Za-z_]\w{2,})")
# What an error message quotes, in plain quotes or in gcc's curly ones: the `kTile` of `'kTile' was not declared`.
_QUOTED = re.compile("['\"`\u2018]([^'\"`\u2019]+)['\"`\u2019]")
# The header in `#include "gpu/runtime.h"` or `#include <vector>`.
_INCLUDE = re.compile(rb"^[ \t]*#[ \t]*include[ \t]*[\"<]([^\">]+)", re.MULTILINE)


class Suspects:
    """Weighs commits by the clues that one failure gives."""

    def __init__(
        self,
        runner: CommitRunner,
        failure: Failure,
        failing_line: FailingLine | None,
        passing_variants: Collection[str],
        known_culprits: Collection[str],
    ) -> None:
        self._runner = runner
        self._clone = runner.clone
        self._failure = failure
        self._failing_line = failing_line
        self._passing_variants = passing_variants
        self._known_culprits = known_culprits
        self._weights: dict[str, float] = {}

    def weigh(self, commits: Sequence[str]) -> list[float]:
        """Give the weight of each commit. Every one of them must have a parent."""
        if len(commits) > _MOST_WEIGHED:
            return [1.0] * len(commits)
        if any(commit not in self._weights for commit in commits):
            self._compute_weights(commits)
        return [self._weights[commit] for commit in commits]

    def _compute_weights(self, commits: Sequence[str]) -> None:
        edited_names = {commit: self._edited_clue_names(commit) for commit in commits}
        commits_per_name: Counter[bytes] = Counter()
        for names in edited_names.values():
            commits_per_name.update(names)

        for commit in commits:
            self._runner.budget.check()
            changed_files = self._clone.changed_files(f"{commit}^", commit)
            weight = self._factor_for_names(edited_names[commit], commits_per_name)
            weight *= self._factor_for_files(commit, changed_files)
            weight *= self._factor_for_variants(commit, changed_files)
            if commit in self._known_culprits:
                weight *= _BROKE_ANOTHER_STEP
            self._weights[commit] = weight

    # Clue: the commit edits a name that is in the error, or on the failing line.

    @cached_property
    def _clue_names(self) -> dict[bytes, int]:
        """Give the names to look for in a diff, each with its factor."""
        factors = {}
        if self._failing_line:
            line_and_guards = " ".join([self._failing_line.text, *self._failing_line.guards])
            for name in _IDENTIFIER.findall(line_and_guards.encode()):
                factors[name] = _EDITS_NAME_ON_LINE
        quoted = " ".join(_QUOTED.findall(self._failure.cause.message))
        for name in _IDENTIFIER.findall(quoted.encode()):
            factors[name] = _EDITS_NAME_IN_ERROR
        return factors

    def _edited_clue_names(self, commit: str) -> set[bytes]:
        names = set()
        for line in self._clone.edited_lines(f"{commit}^", commit):
            names.update(_IDENTIFIER.findall(line))
        return names.intersection(self._clue_names)

    def _factor_for_names(self, names: Collection[bytes], commits_per_name: Counter[bytes]) -> float:
        # A name that many commits edit says little about any of them, so divide by the square of their number.
        # A name from the error gives 1 + 30 if one commit edits it, and 1 + 30/9 to each of three commits that do.
        """Give the factor of the strongest clue among the `names` that one commit edits."""
        strengths = [self._clue_names[name] / commits_per_name[name] ** 2 for name in names]
        return 1 + max(strengths, default=0)

    # Clue: the commit touches the failing line, its file, or a header that the file includes.

    def _factor_for_files(self, commit: str, changed_files: Sequence[str]) -> float:
        if commit == self._last_to_change_line:
            return _WROTE_FAILING_LINE * _TOUCHES_FAILING_FILE
        if self._failing_file in changed_files:
            return _TOUCHES_FAILING_FILE
        if any(posixpath.basename(path) in self._included_names for path in changed_files):
            return _TOUCHES_INCLUDED_FILE
        return 1

    @cached_property
    def _failing_file(self) -> str | None:
        """Give the failing file's path from the top of the repository."""
        if not self._failing_line:
            return None
        return self._runner.matrices.repository_path(self._failing_line.path)

    @cached_property
    def _last_to_change_line(self) -> str | None:
        """Find the commit that last changed the failing line."""
        if not self._failing_line or not self._failing_file:
            return None
        number = self._failing_line.line
        # `-l` and `--root` make the output start with a whole, unmarked hash, and `-s` leaves out the author.
        # An empty `--ignore-revs-file=` overrides the user's blame.ignoreRevsFile, which might hide the culprit.
        options = ("--first-parent", "-ls", "--root", "--ignore-revs-file=", f"-L{number},{number}")
        try:
            blame = self._clone.text("blame", *options, self._runner.head, "--", self._failing_file)
        except GitError:
            return None
        return blame.split()[0]

    @cached_property
    def _included_names(self) -> set[str]:
        """Give the names, without folders, of the headers that the failing file includes."""
        if not self._failing_file:
            return set()
        content = self._clone.read(self._runner.head, self._failing_file) or b""
        return {posixpath.basename(header.decode(errors="replace")) for header in _INCLUDE.findall(content)}

    # Clue: the commit changes what the broken variant compiles, and not what the passing ones do.

    def _factor_for_variants(self, commit: str, changed_files: Sequence[str]) -> float:
        """Give a low factor if the commit can't affect the broken variant, and a high one if it affects no other."""
        matrices = self._runner.matrices
        step = self._failure.step
        broken_variant = matrices.variant(commit, self._failure.variant, step)
        passing_variants = [matrices.variant(commit, name, step) for name in self._passing_variants]
        try:
            self._clone.check_out(commit)
            variants = [broken_variant, *passing_variants]
            impact = find_impact(matrices.in_force_at(commit), variants, f"{commit}^", only_likely=True)
        except CrosswarpError:  # no clue, so leave the weight unchanged
            return 1

        affected = {name for name, effect in impact.variants.items() if step in effect.steps}
        if broken_variant.name not in affected:
            return _CHANGES_NOTHING_IN_VARIANT
        if not passing_variants:  # there is no variant to contrast it with
            return 1
        # A build file has no guards that show which variants it affects, but its name may: cmake/rocm.cmake.
        paths = " ".join(changed_files).lower()
        names_the_backend = any(word in paths for word in broken_variant.backend.signs.words)
        if affected == {broken_variant.name} or names_the_backend:
            return _AFFECTS_ONLY_BROKEN_VARIANT
        return 1
