"""What `--verbose` prints. Not the logging module, whose import would slow down every command's start."""

import sys

from crosswarp.masking import redact
from crosswarp.words import printable

_state = {"enabled": False}


def enable() -> None:
    _state["enabled"] = True


def is_enabled() -> bool:
    return _state["enabled"]


def say(message: str) -> None:
    """Print a line on standard error, if `--verbose` was given."""
    if is_enabled():
        # One write, so that the lines of two threads don't mix.
        sys.stderr.write(f"verbose: {redact(printable(message))}\n")
