"""What `--verbose` prints. Not the logging module, whose import would slow down every command's start."""

import sys
from collections.abc import Mapping

from crosswarp.masking import mask, redact, secrets_for_log
from crosswarp.words import printable

_state = {"enabled": False}
_secrets: list[str] = []


def enable() -> None:
    _state["enabled"] = True


def is_enabled() -> bool:
    return _state["enabled"]


def hide(forwarded_variables: Mapping[str, str]) -> None:
    """Mask the values of a step's `pass-env` variables in all later lines."""
    _secrets.extend(secrets_for_log(forwarded_variables))


def say(message: str) -> None:
    """Print a line on standard error, if `--verbose` was given."""
    if is_enabled():
        # One write, so that the lines of two threads don't mix.
        sys.stderr.write(f"verbose: {redact(mask(printable(message), _secrets))}\n")
