"""Runs a check's command, and gathers the reports of every test runner that it starts.

usage: watch_tests.py FOLDER COMMAND

Each report is copied to FOLDER/KIND/TIME-NUMBER-NAME, where TIME is when it was written, in nanoseconds. The kinds:

    pytest        the record of one pytest run, as `Recorder` below writes it
    pytest-junit  the JUnit documents of the pytest runs that did not load that plugin, one after the other
    googletest    the XML report of one GoogleTest program
    junit         any other JUnit file that the command wrote in the workspace
    ctest         a folder with the logs that ctest keeps in one build folder
    output        the end of a text file, to which a runner's output may have been redirected

The file FOLDER/nested-pytest says that a test started a pytest of its own.

It runs in the variant's environment, so it needs only the standard library.
"""

from __future__ import annotations

import atexit
import filecmp
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
SEARCHED_FOLDERS = ("src", "out", "tmp", "home")
CTEST_LOG = "LastTest.log"
CTEST_SKIPS = "LastTestsDisabled.log"
PYTEST_SETTINGS = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini")
OUTPUT_SUFFIXES = (".log", ".txt", ".out", ".err")
OUTPUT_TAIL_BYTES = 4096  # enough for a runner's summary

# pytest expands variables in the report's path. This one is set only in a pytest that a test has started, so such
# a run writes elsewhere, and its tests are not taken for the check's own.
PIPE_NAME = "report${PYTEST_CURRENT_TEST}.xml"
# The plugin lists here the JUnit files of the runs that it recorded, so that their tests are not read twice.
RECORDED_REPORTS = "recorded-reports"
# The name under which a failure outside any test is recorded, such as a conftest.py that can't be imported.
PYTEST_ITSELF = "pytest itself"
PYTEST_INTERNAL_ERROR = 3
PYTEST_USAGE_ERROR = 4


# Running the command


def main() -> int:
    workspace = Path(os.environ["CROSSWARP_OUT"]).parent
    folder = workspace / sys.argv[1]
    command = sys.argv[2]
    before = files_of_interest(workspace)

    plugin = HERE / "plugin"
    install_plugin(plugin)
    pipe = HERE / PIPE_NAME
    # The user's own options come last, and so they win.
    options = shlex.join(options_for_pytest(pipe, before))
    os.environ["PYTEST_ADDOPTS"] = f"{options} {os.environ.get('PYTEST_ADDOPTS', '')}"
    # Given a folder, GoogleTest picks a new file name for each run.
    googletest = HERE / "googletest"
    googletest.mkdir()
    os.environ.setdefault("GTEST_OUTPUT", f"xml:{googletest}/")

    piped = HERE / "piped.xml"
    code = run_with_pipe(command, pipe, piped)

    keep_all(plugin.glob("*.jsonl"), folder / "pytest")
    keep_all([piped], folder / "pytest-junit")
    keep_all(googletest.iterdir(), folder / "googletest")
    if any(path != pipe for path in HERE.glob("report*")):
        (folder / "nested-pytest").touch()
    recorded = (plugin / RECORDED_REPORTS).read_bytes().splitlines()
    written = written_files(workspace, before)
    for number, path in enumerate(written):
        if os.fsencode(path.resolve()) not in recorded:
            keep_if_report(path, number, written, folder)
    return code


def install_plugin(folder: Path) -> None:
    """Install this file as a pytest plugin, in a new folder on PYTHONPATH.

    It is found through an entry point. With `-p`, pytest would fail in a command that sets its own PYTHONPATH.
    """
    metadata = folder / "crosswarp_recorder-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: crosswarp-recorder\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[pytest11]\ncrosswarp_recorder = crosswarp_recorder\n")
    shutil.copyfile(__file__, folder / "crosswarp_recorder.py")
    (folder / RECORDED_REPORTS).touch()
    os.environ["PYTHONPATH"] += f":{folder}"


def options_for_pytest(pipe: Path, files: Iterable[Path]) -> list[str]:
    """Choose the options that make pytest report each test, in case it doesn't load the plugin."""
    # xunit1 is the form that names each test's file.
    options = ["-p", "junitxml", "-o", "junit_family=xunit1"]
    # Ours would override the project's own report, which its command may go on to read. That one is found afterwards.
    if not any(asks_for_junit(path) for path in files if path.name in PYTEST_SETTINGS):
        options.append(f"--junitxml={pipe}")
    return options


def asks_for_junit(settings: Path) -> bool:
    text = settings.read_bytes()
    return b"--junitxml" in text or b"--junit-xml" in text


def run_with_pipe(command: str, pipe: Path, target: Path) -> int:
    """Run the command, and append all that is written to `pipe` to `target`.

    It is a pipe because each pytest run would overwrite a plain file.
    """
    os.mkfifo(pipe)
    # While we hold it open for writing too, the reader sees no end between two runs.
    with pipe.open("r+b", buffering=0) as holder, pipe.open("rb") as source, target.open("wb") as reports:
        copier = threading.Thread(target=shutil.copyfileobj, args=(source, reports))
        copier.start()
        code = subprocess.call(["bash", "-e", "-o", "pipefail", "-c", command])
        holder.close()
        copier.join()
    if code < 0:
        return 128 - code  # as a shell reports a signal
    return code


# Gathering the reports


def files_of_interest(workspace: Path) -> dict[Path, int]:
    """Map each file that may be a report, or pytest's settings, to when it was last written."""
    found = {}
    for top in SEARCHED_FOLDERS:
        for folder, subfolders, names in os.walk(workspace / top):
            # What tests write in pytest's temporary folders is their data, and no report.
            subfolders[:] = [name for name in subfolders if not name.startswith("pytest-of-")]
            for name in names:
                if name.endswith((".xml", *OUTPUT_SUFFIXES)) or name in PYTEST_SETTINGS:
                    path = Path(folder, name)
                    if path.is_file() and os.access(path, os.R_OK):
                        found[path] = path.stat().st_mtime_ns
    return found


def written_files(workspace: Path, before: dict[Path, int]) -> list[Path]:
    """List the files of interest that the command wrote. A copy of one of the project's files is only test data."""
    after = files_of_interest(workspace)
    untouched: dict[str, list[Path]] = {}
    changed = []
    for path, written in after.items():
        if before.get(path) == written:
            untouched.setdefault(path.name, []).append(path)
        else:
            changed.append(path)

    files = []
    for path in sorted(changed):
        namesakes = untouched.get(path.name, [])
        is_copy = any(filecmp.cmp(path, namesake, shallow=False) for namesake in namesakes)
        if not is_copy or path.name in (CTEST_LOG, CTEST_SKIPS):  # ctest's may well be the same in two build folders
            files.append(path)
    return files


def new_place(path: Path, number: int, folder: Path) -> Path:
    """Name the place for a file's copy. The name holds its time, which would be lost on the way out of a container."""
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{path.stat().st_mtime_ns}-{number}-{path.name[-50:]}"


def keep_all(reports: Iterable[Path], folder: Path) -> None:
    for number, path in enumerate(reports):
        shutil.copyfile(path, new_place(path, number, folder))


def keep_if_report(path: Path, number: int, written: list[Path], folder: Path) -> None:
    """Copy one of the files that the command has `written`, if it may tell how tests ended."""
    if path.name == CTEST_LOG:
        logs = new_place(path, number, folder / "ctest")
        logs.mkdir()
        shutil.copyfile(path, logs / CTEST_LOG)
        skips = path.with_name(CTEST_SKIPS)
        if skips in written:
            shutil.copyfile(skips, logs / CTEST_SKIPS)
    elif path.suffix == ".xml" and may_be_junit(path):
        shutil.copyfile(path, new_place(path, number, folder / "junit"))
    elif path.suffix in OUTPUT_SUFFIXES:
        with path.open("rb") as stream:
            stream.seek(max(path.stat().st_size - OUTPUT_TAIL_BYTES, 0))
            new_place(path, number, folder / "output").write_bytes(stream.read())


def may_be_junit(path: Path) -> bool:
    """Tell whether an XML file holds test suites, or is empty, as when a runner stopped before writing any."""
    with path.open("rb") as stream:
        head = stream.read(4096)
    # Without its zero bytes, UTF-16 reads like ASCII.
    return not head or b"<testsuite" in head.replace(b"\0", b"")


# The pytest plugin. In it, HERE is the folder that `install_plugin` made.
# pytest takes every name in this file that starts with `pytest_` for a hook.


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


if __name__ == "__main__":
    sys.exit(main())
