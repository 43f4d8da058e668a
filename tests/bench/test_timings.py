import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crosswarp.bench.timings import Timing, read_timings


def encode(*entries, encoding="utf-8"):
    return json.dumps({"benchmarks": entries}, ensure_ascii=False).encode(encoding)


def repetition(time, name="f/1", **more):
    return {"name": name, "run_name": name, "iterations": 1000, "real_time": time, "time_unit": "us", **more}


def aggregate(kind, time, **more):
    return repetition(time, **more) | {"name": f"f/1_{kind}", "aggregate_name": kind, "iterations": 5}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_pytest_benchmark(encoding):
    stats = {"median": 2e-6, "mean": 9, "rounds": 50, "iterations": 4}
    data = encode({"name": "test_é", "fullname": "a.py::test_é", "stats": stats}, encoding=encoding)
    assert read_timings(data) == (Timing("a.py::test_é", 2e-6, 8e-6),)


def test_google_benchmark_with_repetitions():
    extras = [aggregate("mean", 22), aggregate("median", 3), aggregate("cv", 0.4, counter=math.nan)]
    complexity = {"name": "f_BigO", "run_name": "f", "aggregate_name": "BigO", "big_o": "N"}
    skipped = repetition(0, "g", skipped=True, skip_message="no such device")
    (timing,) = read_timings(encode(*map(repetition, (1, 2, 3, 4, 100)), *extras, complexity, skipped))
    assert (timing.name, timing.seconds, timing.round_seconds) == ("f/1", pytest.approx(3e-6), pytest.approx(3e-3))


@pytest.mark.parametrize(
    "entries",
    [
        [repetition(3)],
        [aggregate("mean", 22), aggregate("median", 3)],
        [{"name": "f", "stats": {"median": 3e-6}}],
        [{"name": "f", "stats": {"median": 3e-6, "rounds": 2, "iterations": 1}}],
    ],
)
def test_no_round_length_unless_a_median_would_outvote_a_pause(entries):
    (timing,) = read_timings(encode(*entries))
    assert (timing.seconds, timing.round_seconds) == (pytest.approx(3e-6), None)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (encode(), "no benchmark"),
        (encode(repetition(1, error_message="out of memory")), "f/1 failed: out of memory"),
        *((encode(repetition(time)), "no positive, finite time") for time in (0, -1, math.nan, math.inf)),
        (encode(repetition(1, time_unit="years")), "no positive"),
        (b"[]", "Expected `object`"),
        (b"", "Expecting value"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_bad_files(data, message):
    with pytest.raises(ValueError, match=message):
        read_timings(data)


VALUES = st.none() | st.integers() | st.just(10**400) | st.floats() | st.sampled_from(["us", "median", "\ud800"])
STATS = st.dictionaries(st.sampled_from(["median", "rounds", "iterations"]), VALUES)
KEYS = st.sampled_from(["name", "real_time", "time_unit", "iterations", "aggregate_name", "stats"])


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.dictionaries(KEYS, VALUES | STATS, max_size=2), max_size=6))
def test_any_file_gives_usable_times_or_a_value_error(changes):
    try:
        timings = read_timings(json.dumps({"benchmarks": [repetition(1) | each for each in changes]}).encode())
    except ValueError:
        return
    assert all(0 < timing.seconds < math.inf and timing.name.encode() for timing in timings)
