import shutil

import pytest

from tests.github.server import serve
from tests.workflows.acting import Act


@pytest.fixture
def server():
    with serve() as server:
        yield server


@pytest.fixture
def act(project, tmp_path, server):
    if not shutil.which("act"):
        pytest.skip("needs act")
    return Act(project, tmp_path / "github", server)
