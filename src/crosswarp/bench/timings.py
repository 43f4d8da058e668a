"""Reads the JSON of pytest-benchmark and of Google Benchmark."""

import json
import statistics
from collections import defaultdict

import msgspec

_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
_FEWEST_ROUNDS = 5


class Timing(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    seconds: float
    """The median time of one call."""
    round_seconds: float | None = None
    """The length of the rounds that it is the median of. None unless there are enough to outvote a spoilt one."""


class _Stats(msgspec.Struct):
    median: float
    rounds: float = 0
    iterations: float = 0


class _Entry(msgspec.Struct):
    name: str
    fullname: str | None = None
    stats: _Stats | None = None
    run_name: str | None = None
    aggregate_name: str | None = None
    real_time: float = 0
    time_unit: str = "ns"
    iterations: float = 0
    skipped: bool = False
    error_message: str | None = None

    @property
    def seconds(self) -> float:
        return self.stats.median if self.stats else self.real_time * _SECONDS.get(self.time_unit, 0)


class _File(msgspec.Struct):
    benchmarks: list[_Entry]


def read_timings(data: bytes) -> tuple[Timing, ...]:
    """Raises ValueError unless the file holds at least one timing, and only valid ones."""
    try:
        document = json.loads(data)  # not msgspec: Google Benchmark writes NaN for a counter's spread
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    entries = defaultdict(list)
    for entry in msgspec.convert(document, _File).benchmarks:
        if entry.error_message is not None:
            raise ValueError(f"{entry.name} failed: {entry.error_message}")
        if entry.skipped or entry.aggregate_name not in (None, "median"):
            continue
        if not 1e-15 < entry.seconds < 1e9:
            raise ValueError(f"{entry.name} has no positive, finite time")
        entries[entry.fullname or entry.run_name or entry.name].append(entry)
    if not entries:
        raise ValueError("it holds no benchmark")
    return tuple(_timing(name.encode(errors="backslashreplace").decode(), each) for name, each in entries.items())


def _timing(name: str, entries: list[_Entry]) -> Timing:
    """Google Benchmark has an entry for each repetition, which is a mean; pytest-benchmark has one for all rounds."""
    repetitions = [entry for entry in entries if not entry.aggregate_name]
    seconds = statistics.median(entry.seconds for entry in repetitions or entries)
    rounds = min((entry.stats.rounds if entry.stats else len(repetitions) for entry in repetitions), default=0)
    calls = max(((entry.stats or entry).iterations for entry in repetitions), default=0)
    return Timing(name, seconds, seconds * calls if rounds >= _FEWEST_ROUNDS and 0 < calls < 1 << 63 else None)
