"""Collects the compilers' answers, and writes them in the format of crosswarp/catalog/instructions.py."""

import hashlib
import json
from collections.abc import Collection, Iterable

import msgspec

from crosswarp.backends import Arch
from crosswarp.catalog.instructions import ANY_RELEASE, CompilerAnswers, InstructionTable, ReleaseAndArch


def oldest_first(archs: Iterable[str]) -> list[str]:
    return sorted(set(archs), key=lambda name: (Arch(name).number, name))


class TableWriter:
    """One data file in the making."""

    def __init__(self, compilers: list[str], archs: dict[str, list[str]]) -> None:
        """`archs` has the archs that are probed under each release, with the oldest release first."""
        self._compilers = compilers
        self._archs = archs
        self._answers: dict[str, CompilerAnswers] = {}
        self._keys: dict[tuple[frozenset[ReleaseAndArch], tuple[str, ...]], str] = {}
        self._names: dict[str, dict[str, str]] = {}

    def add(
        self, name: str, taking: Collection[ReleaseAndArch], *, group: str = "", unknown: Iterable[str] = ()
    ) -> None:
        """Record that these targets take a name. All others lack it, but for the `unknown` releases and archs."""
        pattern = (frozenset(taking), tuple(unknown))
        if pattern not in self._keys:
            answers = self._summarize(*pattern)
            # A key made from the content stays the same when others come and go, which keeps a refresh's diff small.
            key = hashlib.sha256(msgspec.json.encode(answers)).hexdigest()[:6]
            if self._answers.setdefault(key, answers) != answers:
                raise RuntimeError(f"two patterns of answers have the key {key}; make the keys longer")
            self._keys[pattern] = key
        self._names.setdefault(group, {})[name] = self._keys[pattern]

    def _summarize(self, taking: frozenset[ReleaseAndArch], unknown: tuple[str, ...]) -> CompilerAnswers:
        archs_by_releases: dict[str, list[str]] = {}
        for arch in oldest_first(arch for _, arch in taking):
            probed = [release for release, archs in self._archs.items() if arch in archs and release not in unknown]
            releases = [release for release in probed if (release, arch) in taking]
            if releases == probed:
                releases = [ANY_RELEASE]
            archs_by_releases.setdefault(" ".join(releases), []).append(arch)
        takes = {releases: " ".join(archs) for releases, archs in archs_by_releases.items()}
        return CompilerAnswers(takes, " ".join(unknown))

    def encode(self) -> bytes:
        """Give the file's content: JSON with one entry to a line."""
        table = InstructionTable(
            compilers=self._compilers,
            archs={release: " ".join(archs) for release, archs in self._archs.items()},
            answers=dict(sorted(self._answers.items())),
            names={group: dict(sorted(names.items())) for group, names in sorted(self._names.items())},
        )
        return json.dumps(msgspec.to_builtins(table), indent=0, separators=(",", ":")).encode() + b"\n"
