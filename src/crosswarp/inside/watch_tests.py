"""Runs a check's command, and gathers the reports of every test runner that it starts.

usage: watch_tests.py FOLDER COMMAND

Each report is copied to FOLDER/KIND/TIME-NUMBER-NAME, where TIME is when it was written, in nanoseconds. The kinds:

    pytest        the record of one pytest run, as pytest_recorder.py writes it
    pytest-junit  the JUnit documents of the pytest runs that did not load that plugin, one after the other
    googletest    the XML report of one GoogleTest program
    junit         any other JUnit file that the command wrote in the workspace
    ctest         a folder with the logs that ctest keeps in one build folder
    output        the end of a text file, to which a runner's output may have been redirected

The file FOLDER/nested-pytest says that a test started a pytest of its own.

It runs in the variant's environment, so it needs only the standard library.
"""

from __future__ import annotations

import filecmp
import os
import shlex
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterable
from pathlib import Path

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
    """Install pytest_recorder.py as a plugin, in a new folder on PYTHONPATH.

    It is found through an entry point. With `-p`, pytest would fail in a command that sets its own PYTHONPATH.
    """
    metadata = folder / "crosswarp_recorder-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: crosswarp-recorder\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[pytest11]\ncrosswarp_recorder = crosswarp_recorder\n")
    shutil.copyfile(HERE / "pytest_recorder.py", folder / "crosswarp_recorder.py")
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


if __name__ == "__main__":
    sys.exit(main())
