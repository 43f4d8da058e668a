"""Other people's projects, downloaded and left as they are."""

import importlib.util
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support import REPOSITORY, Project

pytestmark = [pytest.mark.slow, pytest.mark.engine]
TUTORIAL = (REPOSITORY / "docs/tutorial.md").read_text()


def test_the_tutorials_commands_print_what_it_shows(tmp_path):
    sessions = "".join(re.findall(r"```console\n(.*?)```", TUTORIAL, re.DOTALL))
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    folder = tmp_path
    for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", sessions, re.MULTILINE):
        if command.startswith("cd "):
            folder /= command[3:]
            continue
        done = subprocess.run(["bash", "-c", command], cwd=folder, env=env, capture_output=True, text=True, check=False)
        pattern = ".*".join(re.escape(part.strip()) for part in shown.split("..."))
        assert re.search(pattern, done.stdout, re.DOTALL), done.stdout + done.stderr
        assert done.returncode == ("failed" in shown or "--diff" in command), done.stderr


def test_torchsort_builds_and_imports_on_two_toolkits(tmp_path):
    """This installs two CUDA builds of torch."""
    download = ["download", "-q", "--no-deps", "--no-binary=torchsort", "torchsort==0.1.10"]
    download += ["--no-build-isolation"] * bool(importlib.util.find_spec("torch"))  # its setup.py imports torch
    no_nvcc = {**os.environ, "PATH": str(Path(sys.executable).parent)}  # or it would want a CUDA build of torch
    subprocess.run([sys.executable, "-m", "pip", *download], cwd=tmp_path, env=no_nvcc, check=True)
    with tarfile.open(tmp_path / "torchsort-0.1.10.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    project = Project(tmp_path / "torchsort-0.1.10")
    assert project.crosswarp("init").code == 0
    assert all(row in TUTORIAL for row in re.findall(r"  - \{.*", (project.root / "matrix.yaml").read_text()))
    done = project.run(runtime="container")
    assert (done.code, list(done.statuses.values())) == (0, ["passed"] * 6)
