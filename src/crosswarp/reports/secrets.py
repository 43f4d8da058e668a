"""Takes credentials out of text that is about to leave this machine."""

import os
import re
from functools import cache

from crosswarp.runtimes.log import SHORTEST_SECRET

_NAME = re.compile(r"TOKEN(?!IZER)|SECRET|PASSWORD|PASSWD|CREDENTIAL|(API|ACCESS|PRIVATE)_?KEY", re.IGNORECASE)
_SHAPES = re.compile(
    r"""
    gh[pousr]_[A-Za-z0-9][\w.-]{19,} | github_pat_\w{20,} | \bglpat-[\w-]{20,} | \bpypi-[\w-]{50,}
    | \bhf_[A-Za-z0-9]{30,} | \b(?:AKIA|ASIA)[A-Z0-9]{16}\b
    | (?<=://)[^\s/@]{1,2000}(?=@)
    | (?i:(?<=authorization:\ )(?:basic|bearer|token)\ \S+)
    """,
    re.VERBOSE | re.ASCII,
)


def redact(text: str) -> str:
    """Hides the values of this process's secret variables, and whatever has the shape of a token."""
    for value in secret_values():
        text = text.replace(value, "***")
    return _SHAPES.sub("***", text)


@cache
def secret_values() -> list[str]:
    lines = (line.strip() for name in os.environ if _NAME.search(name) for line in os.environ[name].splitlines())
    return sorted((line for line in lines if len(line) >= SHORTEST_SECRET), key=len, reverse=True)
