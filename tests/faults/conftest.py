import os

import pytest

from tests.faults.engines import Engine, pack_root

MATRIX = """
    build: {run: 'cp data "$CROSSWARP_OUT"', inputs: [data]}
    checks:
      same: {run: 'cmp data "$CROSSWARP_OUT/data"', inputs: [data]}
    variants: {cpu: true}
"""


@pytest.fixture
def copying(project):
    """Its check fails if the build is ever one of other sources."""
    project.commit("start", {"matrix.yaml": MATRIX, "data": "first"})
    return project


@pytest.fixture(scope="session")
def small_root(tmp_path_factory):
    if os.getuid():
        pytest.skip("needs root, to start an engine")
    return pack_root(tmp_path_factory.mktemp("image") / "root.tar")


@pytest.fixture(scope="module")
def dockerd(small_root):
    with Engine("dockerd", small_root) as engine:
        yield engine


@pytest.fixture(scope="module")
def podman(small_root):
    with Engine("podman", small_root) as engine:
        yield engine
