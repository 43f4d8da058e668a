"""Runs a check's command, and gathers the reports of every test runner that it starts.

usage: watch_tests.py FOLDER COMMAND

The reports end up in FOLDER:

    pytest.xml    the JUnit document of each pytest run, one after the other
    googletest/   the XML report of each GoogleTest program
    junit/        every other JUnit file that the command wrote in the workspace
    ctest/N/      the logs that ctest keeps in each build folder

It runs in the variant's environment, so it needs only the standard library.
"""

import os
import shlex
import shutil
import subprocess
import sys
import threading
from pathlib import Path

CTEST_LOGS = ("LastTest.log", "LastTestsDisabled.log")
PYTEST_SETTINGS = ("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini")
SEARCHED_FOLDERS = ("src", "out", "tmp", "home")

# pytest expands variables in the report's path. This one is set only in a pytest that a test has started, so such
# a run writes elsewhere, and its tests are not taken for the check's own.
PIPE_NAME = "report${PYTEST_CURRENT_TEST}.xml"


def files_of_interest(workspace: Path) -> "dict[Path, int]":
    """Map each file that may be a report, or pytest's settings, to when it was last written."""
    found = {}
    for top in SEARCHED_FOLDERS:
        for folder, subfolders, names in os.walk(workspace / top):
            # What tests write in pytest's temporary folders is their data, and no report.
            subfolders[:] = [name for name in subfolders if not name.startswith("pytest-of-")]
            for name in names:
                if name.endswith(".xml") or name in CTEST_LOGS or name in PYTEST_SETTINGS:
                    path = Path(folder, name)
                    if path.is_file() and os.access(path, os.R_OK):
                        found[path] = path.stat().st_mtime_ns
    return found


def asks_for_junit(settings: Path) -> bool:
    text = settings.read_bytes()
    return b"--junitxml" in text or b"--junit-xml" in text


def pytest_options(pipe: Path, files: "list[Path]") -> "list[str]":
    """Choose the options that make pytest report each test.

    Options, rather than a plugin, since a command that sets PYTHONPATH would hide a plugin.
    """
    # xunit1 is the form that names each test's file.
    options = ["-p", "junitxml", "-o", "junit_family=xunit1"]
    # Ours would override the project's own report, which its command may go on to read. That one is found afterwards.
    if not any(asks_for_junit(path) for path in files if path.name in PYTEST_SETTINGS):
        options.append(f"--junitxml={pipe}")
    return options


def run_with_pipe(command: str, pipe: Path, target: Path) -> int:
    """Run the command, and append all that is written to `pipe` to `target`.

    A pipe, since each pytest run would overwrite a plain file.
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


def is_junit(path: Path) -> bool:
    with path.open("rb") as stream:
        return b"<testsuite" in stream.read(4096)


def gather(written: "list[Path]", folder: Path) -> None:
    for number, path in enumerate(sorted(written)):
        if path.name == CTEST_LOGS[0]:
            logs = folder / "ctest" / str(number)
            logs.mkdir()
            for name in CTEST_LOGS:
                if path.with_name(name) in written:
                    shutil.copyfile(path.with_name(name), logs / name)
        elif path.suffix == ".xml" and is_junit(path):
            shutil.copyfile(path, folder / "junit" / f"{number}-{path.name[-100:]}")


def main() -> int:
    workspace = Path(os.environ["CROSSWARP_OUT"]).parent
    folder, command = workspace / sys.argv[1], sys.argv[2]
    for name in ("googletest", "junit", "ctest"):
        (folder / name).mkdir(parents=True)
    pipe = Path(__file__).resolve().with_name(PIPE_NAME)
    before = files_of_interest(workspace)

    # The user's own options come last, and so they win.
    options = shlex.join(pytest_options(pipe, list(before)))
    os.environ["PYTEST_ADDOPTS"] = f"{options} {os.environ.get('PYTEST_ADDOPTS', '')}"
    # Given a folder, GoogleTest picks a new file name for each run.
    os.environ.setdefault("GTEST_OUTPUT", f"xml:{folder}/googletest/")
    code = run_with_pipe(command, pipe, folder / "pytest.xml")

    after = files_of_interest(workspace)
    gather([path for path, written in after.items() if before.get(path) != written], folder)
    return code


if __name__ == "__main__":
    sys.exit(main())
