"""Collects the results of a check's tests, by running its command under inside/watch_tests.py."""

from msgspec.structs import replace

from crosswarp.inside import SCRIPTS
from crosswarp.runtimes.model import Job

FOLDER = "tests"
"""The folder, within the job's `evidence`, that gets the reports of its test runners."""


def with_test_reports(job: Job) -> Job:
    """Wrap a job's command, so that its test runners leave their reports in `FOLDER`."""
    # The command may start in any folder below `src`, so the script is located relative to $CROSSWARP_OUT.
    script = '"$CROSSWARP_OUT/../tools/watch_tests.py"'
    tools = {f"tools/{name}": SCRIPTS / name for name in ("watch_tests.py", "pytest_recorder.py")}
    # `-IS` keeps the job's PYTHONPATH and site-packages from affecting the script.
    return replace(job, runner=f"python3 -IS {script} evidence/{FOLDER}", files={**job.files, **tools})
