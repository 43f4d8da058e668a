"""Stops a triage or a sweep when the time that `--budget` gave it is up."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager


class OutOfTime(BaseException):
    """The budget has run out. It is a BaseException so that the pipeline doesn't turn it into a step's error result."""


class TimeBudget:
    """A limit on time, counted from when it is made. With None for `seconds`, there is no limit."""

    def __init__(self, seconds: float | None) -> None:
        self._deadline = None
        if seconds is not None:
            self._deadline = time.monotonic() + seconds

    def check(self) -> None:
        """Raise OutOfTime if the time is up."""
        if self._deadline is not None and time.monotonic() >= self._deadline:
            raise OutOfTime

    @contextmanager
    def enforced(self) -> Iterator[None]:
        """Interrupt the `with` block, by raising OutOfTime in it, when the time is up."""
        if self._deadline is None:
            yield
            return
        seconds_left = self._deadline - time.monotonic()
        if seconds_left <= 0:
            raise OutOfTime

        # The timer sends SIGALRM, whose handler raises in the main thread, even while that waits for a build.
        previous_handler = signal.signal(signal.SIGALRM, _raise_out_of_time)
        signal.setitimer(signal.ITIMER_REAL, seconds_left)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)  # cancel the timer
            signal.signal(signal.SIGALRM, previous_handler)


def _raise_out_of_time(*_: object) -> None:
    raise OutOfTime
