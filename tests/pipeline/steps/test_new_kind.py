"""A kind of step that one new file registers is planned, run, stored and reported like any other."""

import pytest

from tests.support import REPOSITORY

MATRIX = """
    build: echo 1 >"$CROSSWARP_OUT/data"
    checks:
      quiet: {silent: test -s "$CROSSWARP_OUT/data"}
      noisy: {silent: cat "$CROSSWARP_OUT/data"}
      plain: cat "$CROSSWARP_OUT/data"
    variants: [{cpu: true}]
"""
WITH_TOY = {"module": "tests.pipeline.steps.toy", "env": {"PYTHONPATH": str(REPOSITORY)}}


@pytest.fixture
def toy(project):
    return project.write({"matrix.yaml": MATRIX})


def test_it_runs_after_the_build_and_gives_its_own_outcome(toy):
    done = toy.run(**WITH_TOY)
    assert done.code == 1
    assert [done.statuses["cpu", name] for name in ("quiet", "noisy", "plain")] == ["passed", "failed", "passed"]
    assert "`noisy` printed: 1" in toy.crosswarp("report", **WITH_TOY).out


def test_it_says_whether_it_is_cached(toy):
    toy.run(**WITH_TOY)
    results = toy.run(**WITH_TOY).results
    assert (results["cpu", "quiet"]["cached"], results["cpu", "plain"]["cached"]) == (False, True)


def test_its_key_is_unknown_until_it_is_registered(toy):
    done = toy.crosswarp("plan")
    assert done.code == 2
    assert "silent" in done.err
