import pytest

MATRIX = """
build: {{run: cp speed.json $CROSSWARP_OUT, inputs: [speed.json]}}
checks:
  perf: {{bench: python3 -S bench.py, inputs: [bench.py], {settings}}}
variants: [{{cpu: true}}]
"""
# It reports the times that the build holds, so that no verdict here depends on this machine's clock.
BENCH = """
import json, os
times = json.load(open(os.environ["CROSSWARP_OUT"] + "/speed.json"))
{extra}
found = [{{"name": name, "stats": {{"median": t, "rounds": 9, "iterations": 1}}}} for name, t in times.items()]
json.dump({{"benchmarks": found}}, open(os.environ["CROSSWARP_BENCH_JSON"], "w"))
"""


@pytest.fixture
def timed(project):
    """Commits a project whose benchmarks `a` and `b` take a millisecond, and returns the commit."""

    def make(settings="", extra=""):
        files = {"matrix.yaml": MATRIX.format(settings=settings), "bench.py": BENCH.format(extra=extra)}
        return project.commit("start", {**files, "speed.json": '{"a": 1e-3, "b": 1e-3}'})

    return make
