"""How likely each commit is to be the culprit. A wrong guess costs a few builds, and never changes the answer."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property

from crosswarp.backends import CPU, CUDA, ROCM
from crosswarp.errors import CrosswarpError
from crosswarp.git.calls import GitError
from crosswarp.pipeline.affected import find_impact
from crosswarp.triage.commit_runner import CommitRunner
from crosswarp.triage.evidence import Failure
from crosswarp.triage.model import FailingLine

MOST_RANKED = 64
"""A longer range is halved blindly first: ranking reads every diff."""

# Each clue multiplies a commit's weight.
_UNSEEN_BY_VARIANT = 0.02
_SPARES_PASSING_VARIANTS = 4
_TOUCHES_FILE = 3
_TOUCHES_INCLUDED_FILE = 2
_WROTE_LINE = 20
_EDITS_NAME_IN_ERROR = 30
_EDITS_NAME_ON_LINE = 10
_BROKE_ANOTHER_STEP = 1000

_NAME = re.compile(rb"(?:-D)?([A-Za-z_]\w{2,})")
_BACKEND_WORDS = {CUDA: "cuda|cublas|nvidia|nvcc", ROCM: "rocm|hip|amd", CPU: "cpu"}
_QUOTED = re.compile("['\"`\u2018]([^'\"`\u2019]+)['\"`\u2019]")
_INCLUDE = re.compile(rb"^[ \t]*#[ \t]*include[ \t]*[\"<]([^\">]+)", re.MULTILINE)


class Suspects:
    def __init__(
        self,
        lab: CommitRunner,
        failure: Failure,
        source: FailingLine | None,
        passing: Collection[str],
        culprits: Collection[str],
    ) -> None:
        self.lab, self.clone = lab, lab.clone
        self.failure, self.source, self.passing, self.culprits = failure, source, passing, culprits
        self._weights: dict[str, float] = {}

    def weigh(self, commits: Sequence[str]) -> list[float]:
        """None of them may be a root."""
        if len(commits) > MOST_RANKED:
            return [1.0] * len(commits)
        if not all(commit in self._weights for commit in commits):
            names = {commit: self._edited_names(commit) for commit in commits}
            editors = Counter(name for edited in names.values() for name in edited)
            for commit in commits:
                self.lab.check_time()
                clues = self._by_names(names[commit], editors) * self._by_place(commit) * self._by_reach(commit)
                self._weights[commit] = clues * (_BROKE_ANOTHER_STEP if commit in self.culprits else 1)
        return [self._weights[commit] for commit in commits]

    @cached_property
    def _clue_names(self) -> dict[bytes, int]:
        on_line = _NAME.findall(" ".join([self.source.text, *self.source.guards]).encode()) if self.source else []
        quoted = _NAME.findall(" ".join(_QUOTED.findall(self.failure.cause.message)).encode())
        return dict.fromkeys(on_line, _EDITS_NAME_ON_LINE) | dict.fromkeys(quoted, _EDITS_NAME_IN_ERROR)

    def _edited_names(self, commit: str) -> set[bytes]:
        lines = self.clone.edited_lines(f"{commit}^", commit)
        return {name for line in lines for name in _NAME.findall(line) if name in self._clue_names}

    def _by_names(self, names: Collection[bytes], editors: Counter[bytes]) -> float:
        """A name that many commits edit says little."""
        return 1 + max((self._clue_names[name] / editors[name] ** 2 for name in names), default=0)

    @cached_property
    def _author(self) -> str | None:
        """The commit that last changed the failing line."""
        if source := self.source:
            arguments = ("--first-parent", "-ls", "--root", "--ignore-revs-file=", f"-L{source.line},{source.line}")
            with suppress(GitError):
                return self.clone.text("blame", *arguments, self.lab.head, "--", self.lab.path(source.path)).split()[0]
        return None

    @cached_property
    def _included(self) -> set[str]:
        data = self.source and self.clone.read(self.lab.head, self.lab.path(self.source.path))
        return {posixpath.basename(name.decode(errors="replace")) for name in _INCLUDE.findall(data or b"")}

    def _by_place(self, commit: str) -> float:
        if commit == self._author:
            return _WROTE_LINE * _TOUCHES_FILE
        changed = self.clone.changed(f"{commit}^", commit)
        if self.source and self.lab.path(self.source.path) in changed:
            return _TOUCHES_FILE
        return _TOUCHES_INCLUDED_FILE if self._included.intersection(map(posixpath.basename, changed)) else 1

    def _by_reach(self, commit: str) -> float:
        """Whether the commit changes what the broken variant compiles, and what the passing ones don't."""
        lab, failure = self.lab, self.failure
        variants = [lab.variant(commit, name, failure.step) for name in (failure.variant, *self.passing)]
        try:
            self.clone.check_out(commit)
            effects = find_impact(lab.matrices(commit)[0], variants, f"{commit}^").variants
        except CrosswarpError:
            return 1
        reached = {name for name, effect in effects.items() if failure.step in effect.steps}
        if failure.variant not in reached:
            return _UNSEEN_BY_VARIANT
        # A build file has no guards to go by, but its name may tell.
        paths = " ".join(self.clone.changed(f"{commit}^", commit)).lower()
        named = re.search(_BACKEND_WORDS[variants[0].backend], paths)
        return _SPARES_PASSING_VARIANTS if self.passing and (len(reached) == 1 or named) else 1
