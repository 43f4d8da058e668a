"""Loads toolchains.toml, which says what each toolkit and torch release can do."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

PATH = Path(__file__).with_name("toolchains.toml")


@cache
def tables() -> dict[str, Any]:
    """Read the file, once in each process."""
    return tomllib.loads(PATH.read_text(encoding="utf-8"))
