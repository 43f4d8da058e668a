"""Where a finding stands."""

from collections.abc import Iterable
from typing import NamedTuple

from crosswarp.findings import Finding, Kind
from crosswarp.rules.formulas import Mistake
from crosswarp.words import shown


class Place(NamedTuple):
    path: str
    line: int
    source: str

    def finding(self, kind: str, rule: str, message: str, suggestion: str | None = None) -> Finding:
        path, line, source = shown(self.path), self.line, self.source
        return Finding(
            path=path, line=line, kind=kind, rule=rule, message=message, source=source, suggestion=suggestion
        )

    def wrong(self, mistakes: Iterable[Mistake]) -> list[Finding]:
        return [self.finding(Kind.WRONG, *mistake) for mistake in dict.fromkeys(mistakes)]
