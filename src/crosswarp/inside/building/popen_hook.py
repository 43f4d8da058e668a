"""Has a build's Python scripts start the toolkit's compiler through the launcher, where it has no wrapper.

`shims` installs this file as sitecustomize.py. torch's extension builder without ninja, like many a setup.py, runs
`$CUDA_HOME/bin/nvcc` and has no setting for a launcher.
"""

from __future__ import annotations

import importlib.util
import os
import subprocess
import sys
from importlib.machinery import PathFinder
from typing import Any

_plain_init = subprocess.Popen.__init__


def _init(self: Any, args: Any, *others: Any, **options: Any) -> None:
    launcher = os.environ.get("CROSSWARP_LAUNCHER")
    is_plain_command = (
        isinstance(args, (list, tuple)) and args and not (options.get("shell") or options.get("executable"))
    )
    if launcher and is_plain_command and args[0] == os.environ.get("CROSSWARP_UNWRAPPED_COMPILER"):
        args = [launcher, *args]
    _plain_init(self, args, *others, **options)


if __name__ == "sitecustomize":
    subprocess.Popen.__init__ = _init  # type: ignore[method-assign]
    # Run the environment's own sitecustomize too, which this file hides.
    hidden = PathFinder.find_spec(__name__, [folder for folder in sys.path if folder != os.path.dirname(__file__)])
    if hidden and hidden.loader:
        hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
