"""One file, with no script and nothing to fetch."""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path

import jinja2

from crosswarp.findings import Finding
from crosswarp.matrix.model import Matrix
from crosswarp.reports import findings, terminal
from crosswarp.reports.markup import clean
from crosswarp.reports.overview import Overview, titles
from crosswarp.reports.page import trends
from crosswarp.reports.page.coverage import coverage
from crosswarp.results import Result
from crosswarp.words import count

MOST_LOGS = 60
MOST_FINDINGS = 200
_BEFORE, _AFTER, _LINE_BYTES, _TAIL_BYTES = 40, 80, 1000, 8 << 10


def render(overview: Overview, matrix: Matrix, past: Sequence[Result], guards: Sequence[Finding] | None) -> str:
    """`past` is oldest first, and `guards` is None if they were not looked at."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"label": terminal.label, "place": terminal.place, "titles": titles, "level": findings.level}
    environment.filters |= {"hardware": trends.hardware, "tally": findings.summary, "count": count}
    environment.filters["clean"] = clean
    charts, hidden_charts = trends.timings(past)
    # Every cause gets a log before any gets a second.
    failed = [result for layer in itertools.zip_longest(*overview.failures) for result in layer if result]
    return environment.get_template("page.html").render(
        overview=overview,
        project=matrix.root.name if matrix.path else "crosswarp",
        logs={(result.variant, result.step): log for result in failed[:MOST_LOGS] if (log := _log(result))},
        maps=list(coverage(matrix, overview)),
        accuracy=trends.accuracy(overview),
        charts=charts,
        hidden_charts=hidden_charts,
        chart_size=(trends.WIDTH, trends.HEIGHT),
        history=trends.history(past),
        notes=terminal.audit_notes(overview.results),
        guards=guards,
        most_findings=MOST_FINDINGS,
    )


def _log(result: Result) -> str | None:
    """The lines around the first error, and the last ones."""
    if not result.log or not Path(result.log).is_file():
        return None
    line = (result.cause and result.cause.log_line) or 0
    first = max(line - _BEFORE, 0)
    with Path(result.log).open("rb") as log:
        around = list(itertools.islice(log, first, max(line, 0) + _AFTER))
        end = log.tell()
        if skips := log.seek(max(end, log.seek(0, os.SEEK_END) - _TAIL_BYTES)) > end:
            log.readline()
        lines = [b"[...]\n"] * bool(first) + around + [b"[...]\n"] * skips + log.readlines()
    return clean(b"".join(line if len(line) <= _LINE_BYTES else _cut(line) for line in lines).decode(errors="replace"))


def _cut(line: bytes) -> bytes:
    """At a space, so that no half of a token escapes being hidden."""
    return line[:_LINE_BYTES].rpartition(b" ")[0] + b" [...]\n"
