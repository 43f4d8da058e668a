"""Fills in the page's templates. The page is one self-contained HTML file, without JavaScript."""

from collections.abc import Sequence
from pathlib import Path

import jinja2

from crosswarp.findings import Finding
from crosswarp.matrix.model import Matrix
from crosswarp.reports import findings, sweep, terminal, wording
from crosswarp.reports.markup import clean
from crosswarp.reports.overview import Overview
from crosswarp.reports.page import timings
from crosswarp.reports.page.accuracy import accuracy_table
from crosswarp.reports.page.coverage import coverage
from crosswarp.reports.page.history import history_grid
from crosswarp.reports.page.logs import log_excerpts
from crosswarp.results import Result
from crosswarp.words import count

MOST_FINDINGS = 200

_FILTERS = {
    "clean": clean,
    "count": count,
    "hardware": timings.hardware,
    "label": terminal.label,
    "level": findings.level,
    "location": wording.cause_location,
    "tally": findings.summary,
    "titles": wording.step_titles,
}


def render(overview: Overview, matrix: Matrix, past: Sequence[Result], guards: Sequence[Finding] | None) -> str:
    """Write the page. `past` is oldest first, and `guards` is None if the sources were not scanned."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(_FILTERS)
    charts, hidden_chart_count = timings.timing_charts(past)
    return environment.get_template("page.html").render(
        overview=overview,
        project=matrix.root.name if matrix.path else "crosswarp",
        logs=log_excerpts(overview),
        notes=wording.step_notes(overview.results),
        maps=coverage(matrix, overview, past),
        not_swept=sweep.not_built(overview.sweep),
        history=history_grid(past),
        charts=charts,
        hidden_charts=hidden_chart_count,
        chart_size=(timings.WIDTH, timings.HEIGHT),
        accuracy=accuracy_table(overview),
        guards=guards,
        most_findings=MOST_FINDINGS,
    )
