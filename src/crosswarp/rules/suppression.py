"""Two ways to silence a finding, in any language: a comment, and a baseline file."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import msgspec

from crosswarp.errors import UsageError
from crosswarp.findings import Finding

BASELINE = ".crosswarp-baseline.json"
_MARK = re.compile(rb"crosswarp:[ \t]*(?:keep|ignore)\b(?:\[([^\]\n]*)\])?")
_COMMENT_LINE = re.compile(rb"\s*(?://|/\*|\*\s|#\s*crosswarp:)")


class Entry(msgspec.Struct, frozen=True, order=True):
    """A finding, without the line number that any edit would move."""

    path: str
    rule: str
    source: str

    @classmethod
    def of(cls, finding: Finding) -> "Entry":
        return cls(finding.path, finding.rule, " ".join(finding.source.split()))


def asks_to_keep(data: bytes) -> bool:
    return any(b"keep" in mark[0] for mark in _MARK.finditer(data))


class AcceptedFindings:
    """The findings that a project starts with. One file holds a section for each command."""

    def __init__(self, path: Path | None = None, section: str = "guards") -> None:
        self.path, self.section = path, section
        self._sections: dict[str, list[Entry]] = {}
        if path and path.exists():
            try:
                self._sections = msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, list[Entry]])
            except (msgspec.DecodeError, UnicodeError) as error:
                raise UsageError(f"{path} is not a baseline ({error}); delete it and use --update-baseline") from None
        self.entries = Counter(self._sections.get(section, ()))

    def save(self, findings: Iterable[Finding]) -> None:
        assert self.path
        self._sections[self.section] = sorted(map(Entry.of, findings))
        self.path.write_bytes(msgspec.json.format(msgspec.json.encode(self._sections, order="sorted")) + b"\n")


class Silencer:
    """For one file. Each baseline entry silences one finding, so that a new copy of an old guard is reported."""

    def __init__(self, data: bytes, baseline: AcceptedFindings) -> None:
        self._lines = data.splitlines() if b"crosswarp:" in data else []
        self._baseline = baseline.entries
        self._seen: Counter[Entry] = Counter()

    def silences(self, finding: Finding) -> bool:
        if self._is_marked(finding):
            return True
        self._seen[entry := Entry.of(finding)] += 1
        return self._seen[entry] <= self._baseline[entry]

    def _is_marked(self, finding: Finding) -> bool:
        """`crosswarp: keep` or `crosswarp: ignore[rule, ...]`, on the finding's lines or in a comment just above."""
        if not self._lines or finding.line is None:
            return False
        first = finding.line - 1
        lines = self._lines[first : first + 1 + finding.source.count("\n")]
        if first and _COMMENT_LINE.match(self._lines[first - 1]):
            lines.append(self._lines[first - 1])
        marks = (mark[1] for line in lines for mark in _MARK.finditer(line))
        return any(rules is None or finding.rule.encode() in re.split(rb"[\s,]+", rules) for rules in marks)
