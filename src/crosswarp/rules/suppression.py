"""Two ways to silence a finding, in any language: a comment, and a baseline file.

A comment such as `// crosswarp: ignore[dead-guard]` goes on the finding's line, or on the line above it.
The baseline is a JSON file of the findings that the user has accepted with `--update-baseline`, so that only new ones
are reported. It has a section for each command, `guards` and `lint`.
"""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import msgspec

from crosswarp.errors import UsageError
from crosswarp.findings import Finding

BASELINE = ".crosswarp-baseline.json"

# `crosswarp: keep` or `crosswarp: ignore[dead-guard, late-include]`. With no list of rules, it silences them all.
_SILENCING_COMMENT = re.compile(rb"crosswarp:[ \t]*(?:keep|ignore)\b(?:\[(?P<rules>[^\]\n]*)\])?")
# The start of a comment-only line: `//`, `/*`, the `* ` inside a block comment, or `# crosswarp:`.
# A `#` counts only before `crosswarp:`, because in C it starts a directive.
_COMMENT_LINE = re.compile(rb"\s*(?://|/\*|\*\s|#\s*crosswarp:)")


class BaselineEntry(msgspec.Struct, frozen=True, order=True):
    """An accepted finding. It has no line number, so that it still matches after edits elsewhere in the file."""

    path: str
    rule: str
    source: str

    @classmethod
    def of(cls, finding: Finding) -> "BaselineEntry":
        """Make the entry for a finding. Changes of spacing in the source don't change it."""
        return cls(finding.path, finding.rule, " ".join(finding.source.split()))


class AcceptedFindings:
    """One command's section of the baseline file. With no path, nothing is accepted."""

    def __init__(self, path: Path | None = None, section: str = "guards") -> None:
        self.path = path
        self.section = section
        self._sections: dict[str, list[BaselineEntry]] = {}
        if path and path.exists():
            self._sections = _read_sections(path)
        self.entries = Counter(self._sections.get(section, ()))
        """How many times each entry occurs in this section."""

    def save(self, findings: Iterable[Finding]) -> None:
        """Replace this section with these findings, and keep the file's other sections."""
        assert self.path
        self._sections[self.section] = sorted(BaselineEntry.of(finding) for finding in findings)
        encoded = msgspec.json.encode(self._sections, order="sorted")
        self.path.write_bytes(msgspec.json.format(encoded) + b"\n")


def _read_sections(path: Path) -> dict[str, list[BaselineEntry]]:
    try:
        # utf-8-sig skips the byte order mark that some editors add.
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, list[BaselineEntry]])
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UsageError(f"{path} is not a baseline ({error}); delete it and use --update-baseline") from None


def asks_to_keep(data: bytes) -> bool:
    """Tell whether some source holds a `crosswarp: keep` comment."""
    return any(b"keep" in comment[0] for comment in _SILENCING_COMMENT.finditer(data))


class Silencer:
    """Decides which of one file's findings are silenced.

    Call `silences` once for each finding, in order, because each call may use up a baseline entry.
    """

    def __init__(self, data: bytes, baseline: AcceptedFindings) -> None:
        # Few files have a silencing comment, so the others are not split into lines.
        self._lines = data.splitlines() if b"crosswarp:" in data else []
        self._accepted_counts = baseline.entries
        self._seen_counts: Counter[BaselineEntry] = Counter()

    def silences(self, finding: Finding) -> bool:
        """Tell whether a comment or the baseline silences a finding."""
        if self._is_silenced_by_comment(finding):
            return True
        # Each entry silences one finding, so that a new copy of an old guard is reported.
        entry = BaselineEntry.of(finding)
        self._seen_counts[entry] += 1
        return self._seen_counts[entry] <= self._accepted_counts[entry]

    def _is_silenced_by_comment(self, finding: Finding) -> bool:
        for line in self._lines_to_search(finding):
            for comment in _SILENCING_COMMENT.finditer(line):
                if comment["rules"] is None:
                    return True
                if finding.rule.encode() in re.split(rb"[\s,]+", comment["rules"]):
                    return True
        return False

    def _lines_to_search(self, finding: Finding) -> list[bytes]:
        """List the finding's own lines, and the line above them if that is a comment."""
        if not self._lines or finding.line is None:
            return []
        first = finding.line - 1  # line numbers start at 1
        last = first + finding.source.count("\n")
        if first > 0 and _COMMENT_LINE.match(self._lines[first - 1]):
            first -= 1
        return self._lines[first : last + 1]
