import pytest

from crosswarp.matrix.load import load_matrix
from crosswarp.pipeline.devices import mismatch
from crosswarp.pipeline.plan import make_plan
from crosswarp.runtimes.model import Device

MATRIX = """
    build: x
    checks: {smoke: x, accuracy: {run: x, gpu: true}}
    variants:
      - {cpu: true}
      - {cuda: 12.4, archs: [sm_80]}
      - {cuda: 13.0, archs: [sm_80+PTX], gpu-runs-on: gpu}
"""
ALWAYS = ["build", "audit", "smoke"]


@pytest.fixture
def matrix(project):
    return load_matrix(project.write({"matrix.yaml": MATRIX}).root / "matrix.yaml")


def required(matrix, **selection):
    return [[step for step, must in task.steps.items() if must] for task in make_plan(matrix, **selection)]


def test_a_bare_run_requires_nothing_outside_ci(matrix, monkeypatch):
    assert required(matrix) == [[], [], []]
    monkeypatch.setenv("CI", "true")
    assert required(matrix) == required(matrix, tier="pr")


def test_a_tier_requires_a_gpu_check_only_where_there_is_a_runner_for_it(matrix):
    assert required(matrix, tier="pr") == [[*ALWAYS, "accuracy"], ALWAYS, [*ALWAYS, "accuracy"]]
    assert required(matrix, patterns=["cuda13*"], exporting=True) == [ALWAYS]


def test_a_named_step_is_required(matrix):
    assert required(matrix, patterns=["cuda12.4"], steps=["accuracy"]) == [["build", "audit", "accuracy"]]


def test_a_gpu_that_cannot_run_the_build_is_named(matrix):
    _, sass, ptx = matrix.variants
    hopper = Device("H100", "sm_90", "580", 13)
    assert "add sm_90 to the row's `archs`" in mismatch(hopper, sass)
    assert mismatch(hopper, ptx) is None
    assert mismatch(Device("L40", "sm_89", "550", 12), sass) is None
    assert "too old for CUDA 13.0" in mismatch(Device("H100", "sm_90", "550", 12), ptx)
