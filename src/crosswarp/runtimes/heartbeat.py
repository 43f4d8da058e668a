"""Prints periodic progress lines for long steps, for output that has no live display, such as a CI log.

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

# The aim is a line at least every 30 s. The interval is shorter, because a busy machine may delay the thread.
INTERVAL_SECONDS = 25.0
_LONGEST_LINE = 200


class Heartbeat:
    """Prints a line on stderr at intervals for each started step. Leaving its `with` block stops all reporting."""

    def __init__(self) -> None:
        self._stop_events: dict[str, threading.Event] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for title in list(self._stop_events):
            self.stop(title)

    def start(self, title: str, log: Log) -> None:
        """Start to report on a step. `title` is printed in each line, and is the key to pass to `stop`."""
        self.stop(title)
        stop_event = threading.Event()
        self._stop_events[title] = stop_event
        threading.Thread(target=_print_until_stopped, args=(title, log, stop_event), daemon=True).start()

    def stop(self, title: str) -> None:
        """Stop reporting on a step. This does nothing for a step that was never started, such as a cached step."""
        stop_event = self._stop_events.pop(title, None)
        if stop_event:
            stop_event.set()

    @contextmanager
    def watching(self, title: str, log: Log) -> Iterator[None]:
        """Report on a step for the length of a `with` block."""
        self.start(title, log)
        try:
            yield
        finally:
            self.stop(title)


def current_activity(log: Log) -> str:
    """Give the log's last line, with secrets masked, and shortened. It is empty if the step has printed nothing yet."""
    last_line = "".join(log.last_lines()).strip()
    # Mask before truncating, because a truncated secret would not be recognised.
    return redact(last_line)[:_LONGEST_LINE]


def _print_until_stopped(title: str, log: Log, stop_event: threading.Event) -> None:
    start_time = time.monotonic()
    while not stop_event.wait(INTERVAL_SECONDS):
        line = f"{title}: still running after {time.monotonic() - start_time:.0f} s"
        activity = current_activity(log)
        if activity:
            line += f": {activity}"
        # A closed stderr is ignored in this thread. The main thread handles it when it next prints.
        with suppress(BrokenPipeError):
            click.echo(line, err=True)
