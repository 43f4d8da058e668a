"""Draws each benchmark's timings over the past runs, as the points of a small line chart."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from crosswarp.reports.page.history import MOST_RUNS, run_of
from crosswarp.reports.wording import step_title
from crosswarp.results import Result

MOST_CHARTS = 300

# In the units of the SVG, whose y grows downwards.
WIDTH = 200
HEIGHT = 44
_MARGIN = 4

# The y axis spans at least this fraction of the longest timing, so that noise is not magnified to look like a change.
_MIN_Y_RANGE_FRACTION = 0.1
_SECONDS_PER_UNIT = {"s": 1, "ms": 1e-3, "µs": 1e-6}


class ChartPoint(msgspec.Struct, frozen=True):
    x: float
    y: float
    label: str


class TimingChart(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    points: list[ChartPoint]
    last: str
    """The newest timing, such as `10 µs`."""
    span: str
    """The range of the timings, such as `8 µs to 10 µs`."""
    change: float
    """From the first point to the last, in percent."""


class _Sample(msgspec.Struct, frozen=True):
    """One benchmark's timing, and the result that it came from."""

    result: Result
    seconds: float


def hardware(result: Result) -> str:
    """Name what a step ran on."""
    if result.device:
        return result.device.name
    return "the CPU"


def timing_charts(past: Sequence[Result]) -> tuple[dict[str, list[TimingChart]], int]:
    """Return the charts, grouped under a title for each step and device, and how many were over MOST_CHARTS."""
    # The hardware is in the title, because timings from different devices are not comparable.
    results_by_title = defaultdict(list)
    for result in past:
        if result.timings:
            results_by_title[f"{step_title(result)}, on {hardware(result)}"].append(result)

    charts = {}
    charts_left = MOST_CHARTS
    hidden_count = 0
    for title, results in sorted(results_by_title.items()):
        # Only the benchmarks that the newest run still has.
        names = [timing.name for timing in results[-1].timings]
        shown_names = names[:charts_left]
        charts_left -= len(shown_names)
        hidden_count += len(names) - len(shown_names)
        if shown_names:
            samples = _samples_by_benchmark(results[-MOST_RUNS:])
            charts[title] = [_chart(name, samples[name]) for name in shown_names]
    return charts, hidden_count


def _samples_by_benchmark(results: list[Result]) -> dict[str, list[_Sample]]:
    samples = defaultdict(list)
    for result in results:
        seconds_by_name = {timing.name: timing.seconds for timing in result.timings}
        for name, seconds in seconds_by_name.items():
            samples[name].append(_Sample(result, seconds))
    return samples


def _chart(name: str, samples: list[_Sample]) -> TimingChart:
    values = [sample.seconds for sample in samples]
    low = min(values)
    high = max(values)
    middle = (low + high) / 2
    span = max(high - low, high * _MIN_Y_RANGE_FRACTION)
    if span == 0:  # every timing is zero
        span = 1

    points = []
    for index, sample in enumerate(samples):
        x = _MARGIN + (WIDTH - 2 * _MARGIN) * _x_fraction(index, len(samples))
        y = HEIGHT / 2 - (HEIGHT - 2 * _MARGIN) * (sample.seconds - middle) / span
        run = run_of(sample.result)
        label = f"{run.day} {run.commit}: {_duration(sample.seconds)}"
        points.append(ChartPoint(round(x, 1), round(y, 1), label))

    change = 0.0
    if values[0]:
        change = 100 * (values[-1] / values[0] - 1)
    return TimingChart(
        name=name,
        points=points,
        last=_duration(values[-1]),
        span=f"{_duration(low)} to {_duration(high)}",
        change=change,
    )


def _x_fraction(index: int, total: int) -> float:
    """Spread the points evenly from 0 to 1. A lone point is the newest, so it goes on the right."""
    if total == 1:
        return 1
    return index / (total - 1)


def _duration(seconds: float) -> str:
    """Format a duration in the largest unit that gives a value of at least 1, such as `12.5 ms`."""
    if seconds <= 0:
        return f"{seconds:.4g} s"
    for unit, size in _SECONDS_PER_UNIT.items():
        if seconds >= size:
            return f"{seconds / size:.4g} {unit}"
    return f"{seconds / 1e-9:.4g} ns"
