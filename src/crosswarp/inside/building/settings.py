"""What this package's modules know about their job. It is in a file, since a build tool may clear the environment."""

from __future__ import annotations

import json
import os
from typing import NamedTuple

TOOLS = os.path.abspath(os.path.join(__file__, "../../../.."))
"""The workspace's tools/ folder, into which this package was copied."""
WORKSPACE = os.path.dirname(TOOLS)
LAUNCHER = os.path.join(TOOLS, "compile")
LAUNCHER_VARIABLE = "CROSSWARP_LAUNCHER"
"""It tells a compiler's wrapper to call the launcher. See inside/wrap_compiler.py."""
SECRETS_VARIABLE = "CROSSWARP_SECRETS"
"""It holds a JSON list of the texts that a record must not show."""
_FILE = os.path.join(TOOLS, "settings.json")


class BuildSettings(NamedTuple):
    """runtimes/building.py writes the first group of fields, and `start` adds the second."""

    record: bool
    watched_macros: list[str]
    """Macros to report on even if the sources don't test them."""
    compiler: str
    """The name of the toolkit's compiler."""
    home_variable: str
    """The variable that names the toolkit's folder. Both are empty if there is no such compiler that ccache knows."""
    cmake_languages: list[str]
    toolchain_key: str
    cache_size: str

    cache: str = ""
    """The object cache's folder. Empty if there is none."""
    traces: str = ""
    """The folder in which each cached object's trace is kept. Empty unless the build is both cached and traced."""
    ccache: str = ""
    real_paths: dict[str, str] = {}  # noqa: RUF012 (never changed)
    """Maps each path that `shims` made to the one that it stands for."""


def load() -> BuildSettings:
    with open(_FILE, encoding="utf-8") as stream:
        return BuildSettings(**json.load(stream))


def save(settings: BuildSettings) -> None:
    with open(_FILE, "w", encoding="utf-8") as stream:
        json.dump(settings._asdict(), stream)
