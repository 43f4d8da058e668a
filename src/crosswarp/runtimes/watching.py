"""Sends a check's command through inside/watch_tests.py."""

import shlex

from msgspec.structs import replace

from crosswarp.inside import SCRIPTS
from crosswarp.runtimes.model import Job

FOLDER = "tests"
"""Where in the job's evidence the reports are."""


def with_test_reports(job: Job) -> Job:
    script = '"$CROSSWARP_OUT/../tools/watch_tests.py"'
    return replace(
        job,
        command=f"exec python3 -IS {script} evidence/{FOLDER} {shlex.quote(job.command)}",
        files={**job.files, "tools/watch_tests.py": SCRIPTS / "watch_tests.py"},
    )
