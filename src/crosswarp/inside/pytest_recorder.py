"""A pytest plugin that records how each test ends. watch_tests.py installs it, and gathers its records."""

from __future__ import annotations

import atexit
import json
import os
import tempfile
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
# The JUnit files of the recorded runs are listed in this file, so that their tests are not read twice.
RECORDED_REPORTS = "recorded-reports"
# The name of the JUnit report that watch_tests.py asks every pytest for, in case this plugin is hidden from it.
PIPE_NAME = "report${PYTEST_CURRENT_TEST}.xml"
# The name under which a failure outside any test is recorded, such as a conftest.py that can't be imported.
PYTEST_ITSELF = "pytest itself"
PYTEST_INTERNAL_ERROR = 3
PYTEST_USAGE_ERROR = 4


def pytest_addoption(pluginmanager: Any) -> None:
    """Register the recorder, unless a test started this pytest, or it is a worker that reports to another."""
    if "PYTEST_CURRENT_TEST" in os.environ or "PYTEST_XDIST_WORKER" in os.environ:
        return
    import pytest

    pytest.hookimpl(hookwrapper=True)(Recorder.pytest_load_initial_conftests)
    pytest.hookimpl(hookwrapper=True)(Recorder.pytest_cmdline_main)
    pluginmanager.register(Recorder())


def went_wrong(outcome: Any) -> bool:
    """Tell whether one of pytest's own stages raised an error, or returned the exit status for one."""
    if not outcome.excinfo:
        return outcome.get_result() in (PYTEST_INTERNAL_ERROR, PYTEST_USAGE_ERROR)
    error = outcome.excinfo[1]
    # A conftest.py may end the run on purpose, as when it finds no GPU.
    is_clean_exit = isinstance(error, SystemExit) and not error.code
    return not is_clean_exit


class Recorder:
    """Writes one pytest run to a file of its own, a line of JSON at a time.

    The first line has the run's root folder and its start. Each other line is `[name, status]`, and the last line
    for a name counts. A test is written as failed when it starts, so that it stays failed if the process dies.
    A status of null takes that back.
    """

    def __init__(self) -> None:
        self.file: Any = None
        self.running: dict[str, set[str]] = {}  # each unfinished test, with the outcomes of its phases so far

    def write(self, line: object) -> None:
        if self.file:
            self.file.write(json.dumps(line).encode() + b"\n")

    def pytest_load_initial_conftests(self, early_config: Any) -> Generator[None, Any, None]:
        asked = early_config.known_args_namespace
        if not asked.version and not asked.help:
            descriptor, _ = tempfile.mkstemp(suffix=".jsonl", dir=HERE)
            self.file = os.fdopen(descriptor, "wb", buffering=0)
            atexit.register(self.file.close)
        root = getattr(early_config, "rootpath", "")  # from pytest 6.1 on
        self.write({"root": str(root), "started": time.time_ns()})

        self.write([PYTEST_ITSELF, "failed"])
        outcome = yield
        if not went_wrong(outcome):
            self.write([PYTEST_ITSELF, None])

    def pytest_cmdline_main(self, config: Any) -> Generator[None, Any, None]:
        # The report through the pipe would only repeat this record.
        if str(getattr(config.option, "xmlpath", "")).endswith(PIPE_NAME):
            config.option.xmlpath = None
        outcome = yield
        # pytest was told to stop in the middle of these, or a test killed its xdist worker and was reported as failed.
        for name, outcomes in self.running.items():
            if "failed" not in outcomes:
                self.write([name, None])
        if went_wrong(outcome):
            self.write([PYTEST_ITSELF, "failed"])

        own_report = getattr(config.option, "xmlpath", None)
        if own_report:
            path = Path(os.path.expandvars(own_report)).expanduser().resolve()
            with (HERE / RECORDED_REPORTS).open("ab") as listing:
                listing.write(os.fsencode(path) + b"\n")

    def pytest_collectstart(self, collector: Any) -> None:
        if collector.nodeid.endswith(".py"):
            self.pytest_runtest_logstart(collector.nodeid)

    def pytest_collectreport(self, report: Any) -> None:
        self.running.pop(report.nodeid, None)
        if report.passed:
            self.write([report.nodeid, None])
        else:
            self.write([report.nodeid or PYTEST_ITSELF, report.outcome])

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.running[nodeid] = set()
        self.write([nodeid, "failed"])

    def pytest_runtest_logreport(self, report: Any) -> None:
        # A setup or teardown that passes shows nothing about the test.
        if report.when == "call" or not report.passed:
            self.running.setdefault(report.nodeid, set()).add(report.outcome)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        outcomes = self.running.pop(nodeid, set())
        for status in ("failed", "passed", "skipped"):
            if status in outcomes:
                self.write([nodeid, status])
                return
        self.write([nodeid, None])
