"""Reads the JSON of pytest-benchmark and of Google Benchmark."""

import statistics
from collections import defaultdict

import msgspec

_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}


class Timing(msgspec.Struct, frozen=True):
    name: str
    seconds: float
    """The median time of one call."""


class _Stats(msgspec.Struct):
    median: float


class _Entry(msgspec.Struct):
    name: str
    fullname: str | None = None
    stats: _Stats | None = None
    run_name: str | None = None
    aggregate_name: str | None = None
    real_time: float | None = None
    time_unit: str = "ns"
    error_message: str | None = None


class _File(msgspec.Struct):
    benchmarks: list[_Entry]


def read_timings(data: bytes) -> tuple[Timing, ...]:
    """Raises ValueError unless the file holds at least one timing, and only valid ones."""
    samples = defaultdict(list)
    medians = {}
    for entry in msgspec.json.decode(data, type=_File).benchmarks:
        if entry.error_message is not None:
            raise ValueError(f"{entry.name} failed: {entry.error_message}")
        if entry.aggregate_name not in (None, "median"):
            continue
        seconds = entry.stats.median if entry.stats else (entry.real_time or 0) * _SECONDS.get(entry.time_unit, 0)
        if not seconds > 0:
            raise ValueError(f"{entry.name} has no positive time")
        name = entry.fullname or entry.run_name or entry.name
        samples[name].append(seconds)
        if entry.aggregate_name:
            medians[name] = seconds
    if not samples:
        raise ValueError("it holds no benchmark")
    return tuple(Timing(name, medians.get(name) or statistics.median(times)) for name, times in samples.items())
