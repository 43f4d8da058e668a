"""Shared fixtures. Each test has a cache of its own; images are the engine's, and so are built only once."""

import os
import shutil

import pytest

from crosswarp.runtimes.choice import engine_address
from tests.support import Project


def pytest_addoption(parser):
    parser.addoption("--require-engine", action="store_true", help="count a skipped container test as a failure")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.get_closest_marker("engine") and item.config.getoption("--require-engine"):
        report.outcome = "failed"
        report.longrepr = f"skipped under --require-engine: {report.longrepr}"
    return report


def pytest_runtest_setup(item):
    if item.get_closest_marker("engine") and not engine_address():
        pytest.skip("needs a container engine: see ci/engine")
    if item.get_closest_marker("toolchain") and not shutil.which("g++"):
        pytest.skip("needs g++")


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path_factory):
    """No test depends on the caller's git settings or CI, or can reach their GitHub account."""
    for name in list(os.environ):
        if name in ("CI", "GH_TOKEN", "CROSSWARP_RUNTIME") or name.startswith("GITHUB_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("CROSSWARP_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")


@pytest.fixture
def project(tmp_path):
    """An empty git repository."""
    return Project.create(tmp_path / "project")
