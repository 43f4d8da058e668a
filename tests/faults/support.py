import os
import subprocess
import sys
from pathlib import Path

from tests.support import Done


def under(wrapper, project, *arguments, env=None):
    """Runs crosswarp through another command."""
    done = subprocess.run(
        [*wrapper, sys.executable, "-m", "crosswarp", *arguments],
        cwd=project.root,
        env={**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", **(env or {})},
        capture_output=True,
        text=True,
        check=False,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return Done(done.returncode, done.stdout, done.stderr)
