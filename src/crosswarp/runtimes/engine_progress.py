"""Writes the engine's reports on a pull or an image build to the log.

While a step waits, users are shown its log's last line. So that line should always say what is going on.
"""

import time
from collections.abc import Iterable
from typing import Any

from crosswarp.errors import InfrastructureError
from crosswarp.masking import redact
from crosswarp.runtimes.log import Log

_SECONDS_BETWEEN_TOTALS = 5
# Docker prints ` ---> Running in 3f2a` after each `Step 4/6 : RUN ...`, which would hide the command that is running.
_BOOKKEEPING = " ---> "
# How the error lines of apt and of pip start, in lower case, and how far back to look for one.
_ERROR_STARTS = ("e: ", "error")
_LINES_TO_SEARCH = 12


def log_progress(events: Iterable[dict[str, Any]], log: Log, failure: str) -> None:
    """Log the events until they end. An error among them is raised, in a message that starts with `failure`."""
    transfer = _Transfer()
    for event in events:
        # The engine's API deprecates `error` since version 1.48.
        error = event.get("errorDetail", {}).get("message") or event.get("error")
        if error:
            # The engine says only which command failed. The installer's own line says why.
            cause = _installer_error(log) or redact(error)
            log.say(error)
            raise InfrastructureError(f"{failure}: {cause}")

        if "stream" in event:  # the output of a build
            if not event["stream"].startswith(_BOOKKEEPING):
                log.write(event["stream"].encode(errors="replace"))
        elif event.get("progressDetail"):  # a pull sends many of these each second
            transfer.note(event, log)
        elif "status" in event:
            log.say(f"{event.get('id', '')} {event['status']}".strip())


def _installer_error(log: Log) -> str | None:
    for line in log.last_lines(_LINES_TO_SEARCH):
        if line.lower().startswith(_ERROR_STARTS):
            return line
    return None


class _Transfer:
    """Adds up the bytes of a pull, which downloads several layers at once and then extracts them."""

    def __init__(self) -> None:
        self._bytes_by_activity: dict[str, dict[str, int]] = {}
        self._next_total = time.monotonic()

    def note(self, event: dict[str, Any], log: Log) -> None:
        """Record how far one layer is, and log the total now and then."""
        activity = event.get("status", "").lower()  # "downloading" or "extracting"
        bytes_by_layer = self._bytes_by_activity.setdefault(activity, {})
        detail = event["progressDetail"]
        if "units" not in detail:  # or else it counts something other than bytes, such as seconds
            bytes_by_layer[event.get("id", "")] = detail.get("current", 0)

        if time.monotonic() < self._next_total:
            return
        self._next_total = time.monotonic() + _SECONDS_BETWEEN_TOTALS
        line = f"crosswarp: {activity} the image"
        if bytes_by_layer:
            line += f", {sum(bytes_by_layer.values()) / 1e6:,.0f} MB so far"
        log.say(line)
