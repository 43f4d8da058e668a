"""Says what each long step is doing, for a reader who has no live view, such as that of a CI log.

A step that is still running prints a line like this at every interval:

    cuda12.4 build: still running after 50 s: Step 4/9 : RUN apt-get install cuda-nvcc-12-4
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

import click

from crosswarp.masking import redact
from crosswarp.runtimes.log import Log

# A line is due at least every 30 s. The margin is for a machine that is busy compiling.
INTERVAL_SECONDS = 25.0
_LONGEST_LINE = 200


class Heartbeat:
    """Prints a line on standard error for each step that it watches. Leaving its `with` block stops them all."""

    def __init__(self) -> None:
        self._stop_signals: dict[str, threading.Event] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for title in list(self._stop_signals):
            self.stop(title)

    def start(self, title: str, log: Log) -> None:
        """Start to report on a step. `title` names it in the lines, and to `stop`."""
        self.stop(title)
        stopped = threading.Event()
        self._stop_signals[title] = stopped
        threading.Thread(target=_beat, args=(title, log, stopped), daemon=True).start()

    def stop(self, title: str) -> None:
        """Stop reporting on a step. One that was never started, as a cached step isn't, is no mistake."""
        stopped = self._stop_signals.pop(title, None)
        if stopped:
            stopped.set()

    @contextmanager
    def watching(self, title: str, log: Log) -> Iterator[None]:
        """Report on a step for the length of a `with` block."""
        self.start(title, log)
        try:
            yield
        finally:
            self.stop(title)


def current_activity(log: Log) -> str:
    """Give the log's last line, fit to show. It is empty if the step has printed nothing yet."""
    last_line = "".join(log.last_lines()).strip()
    # Masked before it is cut, since half of a secret would not be recognised.
    return redact(last_line)[:_LONGEST_LINE]


def _beat(title: str, log: Log, stopped: threading.Event) -> None:
    started = time.monotonic()
    while not stopped.wait(INTERVAL_SECONDS):
        line = f"{title}: still running after {time.monotonic() - started:.0f} s"
        activity = current_activity(log)
        if activity:
            line += f": {activity}"
        # The command itself finds a closed pipe at its next line, and ends in the usual way.
        with suppress(BrokenPipeError):
            click.echo(line, err=True)
