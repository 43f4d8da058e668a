"""The numbers behind the page's charts: accuracy by variant, timings over time, and past runs."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence

import msgspec

from crosswarp.reports.merge import gravity
from crosswarp.reports.overview import Overview
from crosswarp.results import Result, Status

MOST_RUNS = 30
MOST_CHARTS = 300
WIDTH, HEIGHT = 200, 44
_DAY = 86_400
_LEAST_SPAN = 0.1
"""Of a chart's height, as a share of its timings, so that noise looks flat."""


class Accuracy(msgspec.Struct, frozen=True):
    sources: list[Result]
    rows: dict[str, list[tuple[float, float] | None]]
    """For each metric and source: its value, and that as a percentage of the row's largest."""


class Point(msgspec.Struct, frozen=True):
    x: float
    y: float
    label: str


class Chart(msgspec.Struct, frozen=True):
    name: str
    points: list[Point]
    last: str
    span: str
    change: float
    """From the first point to the last, in percent."""


class PastRuns(msgspec.Struct, frozen=True):
    runs: list[tuple[str, str]]
    """Each is a day and a commit."""
    rows: dict[str, list[Result | None]]
    """For each variant and run, its gravest result."""


def accuracy(overview: Overview) -> Accuracy:
    sources = [result for result in overview.results if result.metrics]
    rows = {}
    for name in sorted({name for source in sources for name in source.metrics}):
        values = [source.metrics.get(name) for source in sources]
        largest = max(abs(value or 0) for value in values) or 1
        rows[name] = [None if value is None else (value, 100 * abs(value) / largest) for value in values]
    return Accuracy(sources, rows)


def timings(past: Sequence[Result]) -> tuple[dict[str, list[Chart]], int]:
    """Charts by variant, step and device, since devices don't compare; and how many were left out."""
    groups = defaultdict(list)
    for result in past:
        if result.timings:
            groups[f"{result.variant} {result.step}, on {hardware(result)}"].append(result)
    charts, room = {}, MOST_CHARTS
    for title, results in sorted(groups.items()):
        names = [timing.name for timing in results[-1].timings]
        if room > 0:
            runs = [(result, {t.name: t.seconds for t in result.timings}) for result in results[-MOST_RUNS:]]
            charts[title] = [_chart(name, [(r, t[name]) for r, t in runs if name in t]) for name in names[:room]]
        room -= len(names)
    return charts, max(-room, 0)


def history(past: Sequence[Result]) -> PastRuns:
    """A run is one commit on one day. `past` is oldest first."""
    by_run: dict[tuple[float, str | None], list[Result]] = defaultdict(list)
    for result in past:
        by_run[result.time // _DAY, result.commit].append(result)
    runs = list(by_run.values())[-MOST_RUNS:]
    rows: dict[str, list[Result | None]] = defaultdict(lambda: [None] * len(runs))
    for column, run in enumerate(runs):
        newest = {(result.variant, result.step): result for result in run}
        for result in sorted(newest.values(), key=_weight):
            rows[result.variant][column] = result
    return PastRuns([_run(run[0]) for run in runs], dict(sorted(rows.items())))


def hardware(result: Result) -> str:
    return result.device.name if result.device else "the CPU"


def duration(seconds: float) -> str:
    power = min(max(math.floor(math.log10(seconds) / 3), -3), 0) if seconds > 0 else 0
    return f"{seconds / 1000**power:.4g} {('ns', 'µs', 'ms', 's')[power + 3]}"


def _weight(result: Result) -> tuple[bool, bool, int]:
    return result.status in (Status.FAILED, Status.ERROR), result.is_missed, gravity(result)


def _run(result: Result) -> tuple[str, str]:
    return time.strftime("%Y-%m-%d", time.gmtime(result.time)), (result.commit or "")[:12]


def _chart(name: str, series: list[tuple[Result, float]]) -> Chart:
    values = [seconds for _, seconds in series]
    low, high = min(values), max(values)
    span = max(high - low, high * _LEAST_SPAN) or 1
    points = [
        Point(
            round(4 + (WIDTH - 8) * (index / (len(series) - 1) if len(series) > 1 else 1), 1),
            round(HEIGHT / 2 - (HEIGHT - 8) * (seconds - (low + high) / 2) / span, 1),
            f"{' '.join(_run(result))}: {duration(seconds)}",
        )
        for index, (result, seconds) in enumerate(series)
    ]
    change = 100 * (values[-1] / values[0] - 1) if values[0] else 0
    return Chart(name, points, duration(values[-1]), f"{duration(low)} to {duration(high)}", change)
