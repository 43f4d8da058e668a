"""Runs a build's command, and leaves its record in the workspace's evidence/ folder."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys

from crosswarp.inside.building import shims, tracing
from crosswarp.inside.building.jobs import IncompleteError
from crosswarp.inside.building.programs import ProgramTree
from crosswarp.inside.building.recorder import BuildRecorder, Json
from crosswarp.inside.building.redactor import Redactor
from crosswarp.inside.building.settings import SECRETS_VARIABLE, WORKSPACE, BuildSettings, load, save

_RECORD_FILE = os.path.join(WORKSPACE, "evidence", "record.json")


def _project_files(top: str) -> set[str]:
    paths: set[str] = set()
    for folder, subfolders, names in os.walk(top):
        if ".git" in subfolders:
            subfolders.remove(".git")
        paths.update(os.path.join(folder, name) for name in names)
    return paths


def _with_object_cache(settings: BuildSettings, *, is_traced: bool) -> BuildSettings:
    cache = os.environ["CROSSWARP_COMPILER_CACHE"]
    if not cache:
        return settings
    settings = settings._replace(cache=cache, ccache=shutil.which("ccache") or "")
    if is_traced and os.access(cache, os.W_OK):
        settings = settings._replace(traces=os.path.realpath(os.path.join(cache, "traces")))
        os.makedirs(settings.traces, exist_ok=True)
    settings = shims.install(settings)
    save(settings)
    return settings


def _run_and_record(command: list[str], settings: BuildSettings, secrets: list[str]) -> tuple[int, Json]:
    project_folder = os.getcwd()
    tree = ProgramTree(_project_files(project_folder), settings.traces)
    status, problem = tracing.run_traced(command, tree)
    if problem:
        return status, {"problem": problem}
    try:
        # Also after a failure, so that the objects that did compile keep their traces.
        return status, BuildRecorder(tree, project_folder, settings, Redactor(secrets)).record()
    except (IncompleteError, OSError) as error:
        return status, {"problem": str(error)}


def main() -> None:
    command = ["bash", "-e", "-o", "pipefail", "-c", sys.argv[1]]
    settings = load()
    secrets = json.loads(os.environ.pop(SECRETS_VARIABLE))
    obstacle = None
    if settings.record:
        obstacle = tracing.why_not_possible()
    is_traced = settings.record and not obstacle
    settings = _with_object_cache(settings, is_traced=is_traced)

    if is_traced:
        status, record = _run_and_record(command, settings, secrets)
    else:
        status = tracing.shell_status(subprocess.call(command))
        record = {"problem": obstacle}
    if not status:
        os.makedirs(os.path.dirname(_RECORD_FILE), exist_ok=True)
        with open(_RECORD_FILE, "w", encoding="utf-8") as stream:
            json.dump(record, stream)
    sys.exit(status)
