import pytest

from tests.triage.histories import Repository


@pytest.fixture
def history(tmp_path):
    return Repository.create(tmp_path / "project")
