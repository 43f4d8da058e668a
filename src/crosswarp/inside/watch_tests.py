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

# The named pipe to which pytest writes its JUnit report. pytest expands environment variables in that path, but
# leaves unset ones as they are. PYTEST_CURRENT_TEST is set only in a nested pytest (one started by a test), so a nested
# run writes to a different file, and its tests aren't counted as the check's own.
PIPE_NAME = "report${PYTEST_CURRENT_TEST}.xml"
# In this file, the plugin lists the JUnit files of the runs that it recorded, so that their tests are not read twice.
RECORDED_REPORTS = "recorded-reports"


# Running the command


def main() -> int:
    workspace = Path(os.environ["CROSSWARP_OUT"]).parent
    folder = workspace / sys.argv[1]
    command = sys.argv[2]
    mtimes_before = find_candidate_files(workspace)

    plugin_folder = HERE / "plugin"
    install_plugin(plugin_folder)
    pipe = HERE / PIPE_NAME
    # The user's PYTEST_ADDOPTS come last, so they override these options.
    options = shlex.join(options_for_pytest(pipe, mtimes_before))
    os.environ["PYTEST_ADDOPTS"] = f"{options} {os.environ.get('PYTEST_ADDOPTS', '')}"
    # Given a folder, GoogleTest picks a new file name for each run.
    googletest_folder = HERE / "googletest"
    googletest_folder.mkdir()
    os.environ.setdefault("GTEST_OUTPUT", f"xml:{googletest_folder}/")

    piped_reports = HERE / "piped.xml"
    code = run_with_pipe(command, pipe, piped_reports)

    copy_reports(plugin_folder.glob("*.jsonl"), folder / "pytest")
    copy_reports([piped_reports], folder / "pytest-junit")
    copy_reports(googletest_folder.iterdir(), folder / "googletest")
    # Any other report file beside the pipe was written by a nested pytest. See PIPE_NAME.
    if any(path != pipe for path in HERE.glob("report*")):
        (folder / "nested-pytest").touch()
    recorded_paths = (plugin_folder / RECORDED_REPORTS).read_bytes().splitlines()
    written = written_files(workspace, mtimes_before)
    for number, path in enumerate(written):
        if os.fsencode(path.resolve()) not in recorded_paths:
            copy_if_report(path, number, written, folder)
    return code


def install_plugin(folder: Path) -> None:
    """Install pytest_recorder.py as a plugin, in a new folder on PYTHONPATH.

    pytest finds it through an entry point. Naming it with `-p` would make pytest fail if the command resets PYTHONPATH.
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
    # xunit1 is the JUnit dialect that names each test's file.
    options = ["-p", "junitxml", "-o", "junit_family=xunit1"]
    # If the project configures its own JUnit file, don't override it, because the command may read that file later.
    # `written_files` finds the project's file afterwards.
    if not any(asks_for_junit(path) for path in files if path.name in PYTEST_SETTINGS):
        options.append(f"--junitxml={pipe}")
    return options


def asks_for_junit(settings: Path) -> bool:
    text = settings.read_bytes()
    return b"--junitxml" in text or b"--junit-xml" in text


def run_with_pipe(command: str, pipe: Path, target: Path) -> int:
    """Run the command, and copy everything that is written to the named pipe `pipe` into `target`.

    A pipe is used because the command may run pytest several times, and each run would overwrite a regular file.
    """
    os.mkfifo(pipe)
    # `holder` keeps the pipe open for writing, so that the reader doesn't get end of file between two pytest runs.
    with pipe.open("r+b", buffering=0) as holder, pipe.open("rb") as source, target.open("wb") as reports:
        copier = threading.Thread(target=shutil.copyfileobj, args=(source, reports))
        copier.start()
        code = subprocess.call(["bash", "-e", "-o", "pipefail", "-c", command])
        holder.close()
        copier.join()
    if code < 0:
        return 128 - code  # subprocess gives -N for signal N, and a shell gives 128 + N
    return code


# Gathering the reports


def find_candidate_files(workspace: Path) -> dict[Path, int]:
    """Map each file that may be a report, or a pytest settings file, to its modification time in nanoseconds."""
    found = {}
    for top in SEARCHED_FOLDERS:
        for folder, subfolders, names in os.walk(workspace / top):
            # Skip pytest's temporary folders (pytest-of-USER): files there are test data, not reports.
            subfolders[:] = [name for name in subfolders if not name.startswith("pytest-of-")]
            for name in names:
                if name.endswith((".xml", *OUTPUT_SUFFIXES)) or name in PYTEST_SETTINGS:
                    path = Path(folder, name)
                    if path.is_file() and os.access(path, os.R_OK):
                        found[path] = path.stat().st_mtime_ns
    return found


def written_files(workspace: Path, mtimes_before: dict[Path, int]) -> list[Path]:
    """List the candidate files that the command wrote. Copies of existing files are skipped, as they are test data."""
    mtimes_after = find_candidate_files(workspace)
    unchanged_by_name: dict[str, list[Path]] = {}
    changed = []
    for path, mtime in mtimes_after.items():
        if mtimes_before.get(path) == mtime:
            unchanged_by_name.setdefault(path.name, []).append(path)
        else:
            changed.append(path)

    files = []
    for path in sorted(changed):
        same_name_files = unchanged_by_name.get(path.name, [])
        is_copy = any(filecmp.cmp(path, other, shallow=False) for other in same_name_files)
        # ctest's logs are always kept, because two build folders can have identical ones.
        if not is_copy or path.name in (CTEST_LOG, CTEST_SKIPS):
            files.append(path)
    return files


def destination_for(path: Path, number: int, folder: Path) -> Path:
    """Give the path for a report's copy. It includes the file's mtime, which is lost when copied out of a container."""
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{path.stat().st_mtime_ns}-{number}-{path.name[-50:]}"  # truncated to fit the limit on file names


def copy_reports(reports: Iterable[Path], folder: Path) -> None:
    """Copy every report into the folder."""
    for number, path in enumerate(reports):
        shutil.copyfile(path, destination_for(path, number, folder))


def copy_if_report(path: Path, number: int, written: list[Path], folder: Path) -> None:
    """Copy one of the files that the command has `written`, if it may contain test results."""
    if path.name == CTEST_LOG:
        logs = destination_for(path, number, folder / "ctest")
        logs.mkdir()
        shutil.copyfile(path, logs / CTEST_LOG)
        skips_log = path.with_name(CTEST_SKIPS)
        if skips_log in written:
            shutil.copyfile(skips_log, logs / CTEST_SKIPS)
    elif path.suffix == ".xml" and may_be_junit(path):
        shutil.copyfile(path, destination_for(path, number, folder / "junit"))
    elif path.suffix in OUTPUT_SUFFIXES:
        with path.open("rb") as stream:
            stream.seek(max(path.stat().st_size - OUTPUT_TAIL_BYTES, 0))
            destination_for(path, number, folder / "output").write_bytes(stream.read())


def may_be_junit(path: Path) -> bool:
    """Tell whether an XML file holds test suites, or is empty, as when a runner stopped before writing any."""
    with path.open("rb") as stream:
        head = stream.read(4096)
    # Without its zero bytes, UTF-16 reads like ASCII.
    return not head or b"<testsuite" in head.replace(b"\0", b"")


if __name__ == "__main__":
    sys.exit(main())
