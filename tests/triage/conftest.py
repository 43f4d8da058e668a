import pytest

from tests.triage.histories import History


@pytest.fixture
def history(tmp_path):
    return History.create(tmp_path / "project")
