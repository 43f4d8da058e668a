"""Loads toolchains.toml, which says what each toolkit and torch release can do."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any


@cache
def tables() -> dict[str, Any]:
    """Read the file, once in each process."""
    return tomllib.loads(Path(__file__).with_name("toolchains.toml").read_text(encoding="utf-8"))
