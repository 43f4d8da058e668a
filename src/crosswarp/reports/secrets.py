"""Takes credentials out of text that is about to leave this machine."""

import os
import re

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
    values = (line.strip() for name in os.environ if _NAME.search(name) for line in os.environ[name].splitlines())
    for value in sorted(values, key=len, reverse=True):
        if len(value) >= SHORTEST_SECRET:
            text = text.replace(value, "***")
    return _SHAPES.sub("***", text)
