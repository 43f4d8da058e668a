"""These tests run against an installed pgemm. The smoke test has no torch, so nothing here imports it early."""

import json
import os
from pathlib import Path

import pgemm
import pytest

BACKEND = os.environ.get("CROSSWARP_BACKEND") or pgemm.build_info().backend


def pytest_generate_tests(metafunc):
    if "provider" in metafunc.fixturenames:
        vendor = [] if BACKEND == "cpu" else [pytest.param(pgemm.Provider.VENDOR, marks=pytest.mark.vendor)]
        metafunc.parametrize("provider", [pgemm.Provider.OWN, *vendor])


@pytest.fixture(scope="session")
def device():
    import torch

    if BACKEND == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        pytest.fail(f"this is a {BACKEND} build, and torch {torch.__version__} sees no GPU", pytrace=False)
    return torch.device("cuda", 0)


@pytest.fixture(scope="session")
def record():
    """record(name, error) keeps the worst error of each name, for $CROSSWARP_METRICS_JSON."""
    worst = {}
    yield lambda name, error: worst.update({name: max(float(error), worst.get(name, 0.0))})
    if path := os.environ.get("CROSSWARP_METRICS_JSON"):
        Path(path).write_text(json.dumps(worst, indent=1, sort_keys=True))
