"""Lays out the metrics that checks recorded, such as numerical errors, as a table of bars."""

import msgspec

from crosswarp.reports.overview import Overview
from crosswarp.results import Result


class MetricBar(msgspec.Struct, frozen=True):
    value: float
    percent: float
    """The bar's length: the absolute value, as a percentage of the largest in its row."""


class AccuracyTable(msgspec.Struct, frozen=True):
    sources: list[Result]
    """The steps that recorded any metric, which are the columns."""
    rows: dict[str, list[MetricBar | None]]
    """The bars of each metric. An entry is None if that step did not record the metric."""


def accuracy_table(overview: Overview) -> AccuracyTable:
    sources = [result for result in overview.results if result.metrics]
    metrics: set[str] = set()
    for source in sources:
        metrics.update(source.metrics)

    rows = {}
    for metric in sorted(metrics):
        rows[metric] = _bars([source.metrics.get(metric) for source in sources])
    return AccuracyTable(sources, rows)


def _bars(values: list[float | None]) -> list[MetricBar | None]:
    largest = max(abs(value) for value in values if value is not None)
    bars: list[MetricBar | None] = []
    for value in values:
        if value is None:
            bars.append(None)
        elif largest == 0:
            bars.append(MetricBar(value, percent=0))
        else:
            bars.append(MetricBar(value, percent=100 * abs(value) / largest))
    return bars
