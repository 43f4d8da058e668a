import time
from types import SimpleNamespace

import pytest

from crosswarp.github import client
from crosswarp.github.publish import publish as publish_reports
from crosswarp.masking import secret_values
from tests.github.server import serve


@pytest.fixture
def waits(monkeypatch):
    """The client's sleeps, which take no time."""
    waits = []
    monkeypatch.setattr(client, "time", SimpleNamespace(sleep=waits.append, time=time.time, monotonic=time.monotonic))
    monkeypatch.setattr(client, "WRITE_PAUSE", 0)
    return waits


@pytest.fixture
def server(tmp_path, monkeypatch, waits):
    with serve(tmp_path / "remote") as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        secret_values.cache_clear()
        yield server


@pytest.fixture
def publish(server, project, tmp_path):
    def run(reports=(), results=(), **options):
        with client.GitHub.from_environment() as github:
            assert github.api.startswith(server.address)
            options |= {"root": project.root, "bundle": lambda report: tmp_path / "bundle"}
            return list(publish_reports(github, reports, results, **options))

    return run
