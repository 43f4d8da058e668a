import shutil
import subprocess

import pytest

from tests.support import REPOSITORY


@pytest.mark.parametrize(
    "command", [["actionlint"], ["zizmor", "--offline", "--strict-collection", ".github"]], ids=str
)
def test_the_workflows_pass(command):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
