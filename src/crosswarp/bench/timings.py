"""Reads the JSON of pytest-benchmark and of Google Benchmark.

Both have a list `benchmarks`. pytest-benchmark has one entry for a benchmark, with the median of all its rounds.
Google Benchmark has one for each repetition, which is a mean, and more for aggregates of those.
A *round* is one timed batch of calls.
"""

import json
import statistics
from collections import defaultdict

import msgspec

from crosswarp.storage import valid_utf8

_SECONDS_PER_UNIT = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
# The perf gate can run two builds in turns, pausing one while the other runs. A pause spoils one round's time, and the
# median ignores that only if there are at least this many rounds.
_FEWEST_ROUNDS = 5
# Sanity limits, which also reject NaN and infinity.
_SHORTEST_SECONDS = 1e-15
_LONGEST_SECONDS = 1e9
_MOST_CALLS = 1 << 63


class Timing(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    seconds: float
    """The median time of one call."""
    round_seconds: float | None = None
    """How long one round of calls takes. None if there are too few rounds for the builds to take turns."""


class _Stats(msgspec.Struct):
    median: float
    rounds: float = 0
    iterations: float = 0


class _Benchmark(msgspec.Struct):
    """An entry of either format."""

    name: str

    # pytest-benchmark's fields.
    fullname: str | None = None
    stats: _Stats | None = None

    # Google Benchmark's fields.
    run_name: str | None = None
    aggregate_name: str | None = None
    real_time: float = 0
    time_unit: str = "ns"
    iterations: float = 0
    skipped: bool = False
    error_message: str | None = None

    @property
    def seconds(self) -> float:
        if self.stats:
            return self.stats.median
        # An unknown unit gives 0, which `read_timings` rejects.
        return self.real_time * _SECONDS_PER_UNIT.get(self.time_unit, 0)


class _Document(msgspec.Struct):
    benchmarks: list[_Benchmark]


def read_timings(data: bytes) -> tuple[Timing, ...]:
    """Read each benchmark's time. Raises ValueError unless there is at least one, and all are valid."""
    try:
        document = json.loads(data)  # not msgspec: Google Benchmark writes NaN for a counter's spread
    except RecursionError:
        raise ValueError("it is nested too deeply") from None

    by_name = defaultdict(list)
    for entry in msgspec.convert(document, _Document).benchmarks:
        if entry.error_message is not None:
            raise ValueError(f"{entry.name} failed: {entry.error_message}")
        if entry.skipped or entry.aggregate_name not in (None, "median"):  # other aggregates, such as stddev
            continue
        if not _SHORTEST_SECONDS < entry.seconds < _LONGEST_SECONDS:
            raise ValueError(f"{entry.name} has no positive, finite time")
        by_name[entry.fullname or entry.run_name or entry.name].append(entry)
    if not by_name:
        raise ValueError("it holds no benchmark")
    return tuple(_timing(valid_utf8(name), entries) for name, entries in by_name.items())


def _timing(name: str, entries: list[_Benchmark]) -> Timing:
    """Combine the entries of one benchmark."""
    runs = [entry for entry in entries if not entry.aggregate_name]
    if not runs:  # Google Benchmark was told to report only its aggregates
        return Timing(name, statistics.median(entry.seconds for entry in entries))

    seconds = statistics.median(run.seconds for run in runs)
    rounds = []
    calls_per_round = []
    for run in runs:
        if run.stats:
            rounds.append(run.stats.rounds)
            calls_per_round.append(run.stats.iterations)
        else:  # each of Google Benchmark's repetitions is one round
            rounds.append(len(runs))
            calls_per_round.append(run.iterations)
    calls = max(calls_per_round)
    if min(rounds) >= _FEWEST_ROUNDS and 0 < calls < _MOST_CALLS:
        return Timing(name, seconds, seconds * calls)
    return Timing(name, seconds)
