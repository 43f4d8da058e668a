"""Reads the test reports that inside/watch_tests.py gathered while a check ran.

Each report is a file FOLDER/KIND/TIME-NUMBER-NAME, such as `googletest/1700000000000000000-1-gemm.xml`. Each public
function here takes FOLDER, and reads one KIND. watch_tests.py describes the kinds.

A damaged JUnit file that the project wrote is an error. A damaged report that crosswarp asked a runner for is skipped,
because parallel runs can write into the same file through no fault of the project. The runner's output is used instead.
"""

import json
import re
from pathlib import Path

import msgspec

from crosswarp.test_results import ctest
from crosswarp.test_results.junit import read_junit
from crosswarp.test_results.model import CaseResult, CaseStatus
from crosswarp.test_results.retries import CaseRun, simultaneous_runs

MAX_REPORT_BYTES = 256 << 20
# A lookahead, so that splitting concatenated documents keeps each one's `<?xml` line.
_DOCUMENT_START = re.compile(rb"(?=<\?xml )")
# GoogleTest names its reports after the program: `gemm.xml`, then `gemm_1.xml` and so on.
_GOOGLETEST_FILE_ENDING = re.compile(r"(_\d+)?\.xml$")

RunnerReport = list[CaseRun]
"""The tests of one run of a runner. It is empty if the runner found none."""


class GatheredFile(msgspec.Struct, frozen=True, order=True):
    """The copy of a file that the command wrote."""

    time: int
    """When the command wrote it, in nanoseconds."""
    name: str
    """The name that it had then."""
    path: Path


def pytest_records(folder: Path) -> list[RunnerReport]:
    """Read the runs that crosswarp's pytest plugin recorded, as JSON lines: a header, then `[name, status]` pairs."""
    reports = []
    for file in _files(folder / "pytest"):
        # Drop what follows the last newline: it is empty, or half a line if pytest was killed while writing.
        lines = [json.loads(line) for line in _read(file.path).split(b"\n")[:-1]]
        if not lines:
            continue
        header = lines[0]
        report = []
        for name, status in dict(lines[1:]).items():  # the last line for a name counts
            if status:  # a null status cancels the name's earlier lines
                case = CaseResult(name, CaseStatus(status))
                report.append(CaseRun(case=case, origin=header["root"], started=header["started"], ended=file.time))
        reports.append(report)
    return reports


def piped_pytest_reports(folder: Path) -> list[RunnerReport] | None:
    """Read the reports of the pytest runs that didn't load crosswarp's plugin.

    Those runs all write JUnit XML into one named pipe, so a file may hold several documents in a row. Return None if
    parallel runs wrote at once, and so garbled the XML.
    """
    reports = []
    for file in _files(folder / "pytest-junit"):
        try:
            documents = _DOCUMENT_START.split(_read(file.path))
            for position, document in enumerate(documents):
                if document:
                    # Adding the position keeps the documents in order, so that a retry can be recognised.
                    reports.append(simultaneous_runs(read_junit(document), origin=None, time=file.time + position))
        except ValueError:
            return None
    return reports


def has_nested_pytest(folder: Path) -> bool:
    """Tell whether a test started a pytest of its own."""
    return (folder / "nested-pytest").exists()


def googletest_reports(folder: Path) -> list[RunnerReport]:
    """Read the GoogleTest reports that can be parsed, and skip the others."""
    reports = []
    for file in _files(folder / "googletest"):
        try:
            document = _read(file.path)
            cases = read_junit(document)
        except ValueError:
            continue
        # --gtest_list_tests writes a report too, but runs nothing. Its tests have no `status` attribute.
        if cases and b' status="' not in document:
            continue
        program = _GOOGLETEST_FILE_ENDING.sub("", file.name)
        reports.append(simultaneous_runs(cases, program, file.time))
    return reports


def project_junit_reports(folder: Path) -> list[RunnerReport]:
    """Read the JUnit files that the project wrote. Raises ValueError for a damaged one."""
    reports: list[RunnerReport] = []
    for file in _files(folder / "junit"):
        document = _read(file.path)
        if not document:  # an empty file counts as a run that found no tests
            reports.append([])
            continue
        try:
            reports.append(simultaneous_runs(read_junit(document), origin=None, time=file.time))
        except ValueError as error:
            raise ValueError(f"{file.name} is not XML: {error}") from None
    return reports


def ctest_logs(folder: Path) -> dict[GatheredFile, list[ctest.LogEntry]]:
    """Read ctest's log in each build folder."""
    logs = {}
    for file in _files(folder / "ctest"):
        last_test = _read_text(file.path / "LastTest.log")
        disabled = _read_text(file.path / "LastTestsDisabled.log")
        logs[file] = ctest.log_entries(last_test, disabled)
    return logs


def redirected_output(folder: Path) -> str:
    """Join the tails of the text files that the command wrote, since a runner's output may be redirected to one."""
    return "\n".join(_read_text(file.path) for file in _files(folder / "output"))


def _files(folder: Path) -> list[GatheredFile]:
    """List a folder's gathered files, which are named TIME-NUMBER-NAME, oldest first."""
    files = []
    for path in folder.glob("*-*-*"):
        time, _, name = path.name.split("-", 2)
        files.append(GatheredFile(int(time), name, path))
    return sorted(files)


def _read_text(path: Path) -> str:
    return _read(path).decode(errors="replace")


def _read(path: Path) -> bytes:
    """Read a file. A missing file reads as empty, and so does a symlink, which could point anywhere on this machine."""
    if path.is_symlink() or not path.is_file():
        return b""
    if path.stat().st_size > MAX_REPORT_BYTES:
        raise ValueError(f"{path.name.split('-', 2)[-1]} is larger than {MAX_REPORT_BYTES >> 20} MiB")
    return path.read_bytes()
