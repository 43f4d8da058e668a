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
# watch_tests.py makes every pytest write a JUnit report to this named pipe, in case this plugin isn't loaded.
PIPE_NAME = "report${PYTEST_CURRENT_TEST}.xml"
# The name under which a failure outside any test is recorded, such as a conftest.py that can't be imported.
PYTEST_ITSELF = "pytest itself"
# Two of pytest's exit codes.
PYTEST_INTERNAL_ERROR = 3
PYTEST_USAGE_ERROR = 4


def pytest_addoption(pluginmanager: Any) -> None:
    """Register the recorder, except in a pytest that a test started, or an xdist worker (its controller records)."""
    if "PYTEST_CURRENT_TEST" in os.environ or "PYTEST_XDIST_WORKER" in os.environ:
        return
    import pytest

    # The decorators are applied here, so that crosswarp can import this module where pytest isn't installed.
    pytest.hookimpl(hookwrapper=True)(Recorder.pytest_load_initial_conftests)
    pytest.hookimpl(hookwrapper=True)(Recorder.pytest_cmdline_main)
    pluginmanager.register(Recorder())


def hook_failed(outcome: Any) -> bool:
    """Tell whether a wrapped hook raised an exception, or returned the exit code of an internal or usage error."""
    if not outcome.excinfo:
        return outcome.get_result() in (PYTEST_INTERNAL_ERROR, PYTEST_USAGE_ERROR)
    error = outcome.excinfo[1]
    # A conftest.py may end the run on purpose, as when it finds no GPU.
    is_clean_exit = isinstance(error, SystemExit) and not error.code
    return not is_clean_exit


class Recorder:
    """Writes one pytest run to a file of its own, a line of JSON at a time.

    The first line has the run's root folder and start time. Every other line is `[name, status]`, and the last line
    for a name wins. A test is written as failed when it starts, so that it stays failed if the process dies.
    A status of null cancels the earlier lines for that name.
    """

    def __init__(self) -> None:
        self.file: Any = None
        self.unfinished_tests: dict[str, set[str]] = {}  # each unfinished test, with the outcomes of its phases so far

    def write(self, line: object) -> None:
        if self.file:
            self.file.write(json.dumps(line).encode() + b"\n")

    def pytest_load_initial_conftests(self, early_config: Any) -> Generator[None, Any, None]:
        options = early_config.known_args_namespace
        if not options.version and not options.help:  # these two run no tests, so they leave no record
            descriptor, _ = tempfile.mkstemp(suffix=".jsonl", dir=HERE)
            self.file = os.fdopen(descriptor, "wb", buffering=0)
            atexit.register(self.file.close)
        root = getattr(early_config, "rootpath", "")  # from pytest 6.1 on
        self.write({"root": str(root), "started": time.time_ns()})

        self.write([PYTEST_ITSELF, "failed"])  # cancelled below, unless loading a conftest.py fails or crashes
        outcome = yield
        if not hook_failed(outcome):
            self.write([PYTEST_ITSELF, None])

    def pytest_cmdline_main(self, config: Any) -> Generator[None, Any, None]:
        # Turn off the fallback JUnit report, because it would duplicate this plugin's record.
        if str(getattr(config.option, "xmlpath", "")).endswith(PIPE_NAME):
            config.option.xmlpath = None
        outcome = yield
        # A test can be unfinished because pytest was told to stop, which is no failure of the test. But a test that
        # crashed its xdist worker has been reported as failed, and stays failed.
        for name, outcomes in self.unfinished_tests.items():
            if "failed" not in outcomes:
                self.write([name, None])
        if hook_failed(outcome):
            self.write([PYTEST_ITSELF, "failed"])

        project_report = getattr(config.option, "xmlpath", None)
        if project_report:
            path = Path(os.path.expandvars(project_report)).expanduser().resolve()
            with (HERE / RECORDED_REPORTS).open("ab") as listing:
                listing.write(os.fsencode(path) + b"\n")

    def pytest_collectstart(self, collector: Any) -> None:
        # Treat collecting a test file like running a test, so that a crash during its import counts as a failure.
        if collector.nodeid.endswith(".py"):
            self.pytest_runtest_logstart(collector.nodeid)

    def pytest_collectreport(self, report: Any) -> None:
        self.unfinished_tests.pop(report.nodeid, None)
        if report.passed:
            self.write([report.nodeid, None])
        else:
            self.write([report.nodeid or PYTEST_ITSELF, report.outcome])  # the session's own node id is empty

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.unfinished_tests[nodeid] = set()
        self.write([nodeid, "failed"])

    def pytest_runtest_logreport(self, report: Any) -> None:
        # A setup or teardown that passes shows nothing about the test.
        if report.when == "call" or not report.passed:
            self.unfinished_tests.setdefault(report.nodeid, set()).add(report.outcome)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        outcomes = self.unfinished_tests.pop(nodeid, set())
        for status in ("failed", "passed", "skipped"):  # in order of precedence
            if status in outcomes:
                self.write([nodeid, status])
                return
        self.write([nodeid, None])
