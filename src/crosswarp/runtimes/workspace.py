"""Defines a job's workspace folders, and the shell script that starts the job. Both are the same in every runtime.

src/        the step's inputs; the command starts here
out/        $CROSSWARP_OUT, where a build leaves its wheels and libraries
site/       on Python's path; a check finds the build's wheels installed here
evidence/   timings, metrics, test reports and a build's record, for crosswarp to read afterwards
home/       $HOME
tmp/        $TMPDIR
tools/      crosswarp's scripts, in the jobs that need any
"""

from crosswarp.git.step_repository import START_FOLDER_FILE
from crosswarp.runtimes.model import Job

FOLDERS = ("src", "out", "site", "evidence", "home", "tmp")
BENCH_JSON = "bench.json"
METRICS_JSON = "metrics.json"
COMPILER_CACHE_VARIABLE = "CROSSWARP_COMPILER_CACHE"
"""The environment variable that a runtime sets to the compiler cache's folder, or to NO_COMPILER_CACHE."""
NO_COMPILER_CACHE = ""
PROMPT = 'PS1="($CROSSWARP_VARIANT) \\W> " exec bash --norc -i'
"""The default command of `crosswarp shell`: an interactive bash whose prompt shows the variant's name."""

# The script sets these variables from $PWD, because the workspace's path differs between runtimes.
_SET_VARIABLES = f"""
export HOME="$PWD/home"
export TMPDIR="$PWD/tmp"
export CROSSWARP_OUT="$PWD/out"
export CROSSWARP_BENCH_JSON="$PWD/evidence/{BENCH_JSON}"
export CROSSWARP_METRICS_JSON="$PWD/evidence/{METRICS_JSON}"
export PATH="$PWD/site/bin:$PWD/home/.local/bin:$PATH"
export PYTHONPATH="$PWD/site${{PYTHONPATH:+:$PYTHONPATH}}"
export GIT_CEILING_DIRECTORIES="$PWD"  # git must not find a repository around the workspace
export USER=crosswarp PYTHONUNBUFFERED=1 PIP_DISABLE_PIP_VERSION_CHECK=1
"""

# For a step with `git: true`, `src` is the repository's root, and START_FOLDER_FILE holds the project's path in it.
_ENTER_PROJECT = f"""
cd src || exit
if [ -f ../{START_FOLDER_FILE} ]; then
  cd "./$(<../{START_FOLDER_FILE})" || exit
fi
"""


def shell_argv(job: Job) -> list[str]:
    """Give the arguments that run a job's command. They must be started in the workspace's top folder."""
    script = f'{_SET_VARIABLES}{_ENTER_PROJECT}exec {job.runner} "$1"'
    return ["bash", "-c", script, "crosswarp", job.command]  # the last two are the script's $0 and $1
