"""Lets a run clean up when it is told to end."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interruptible() -> Iterator[None]:
    """Make SIGTERM and SIGHUP raise KeyboardInterrupt, as Ctrl-C does, instead of ending the process at once."""
    changed = []
    if threading.current_thread() is threading.main_thread():  # no other thread may set a handler
        for number in (signal.SIGTERM, signal.SIGHUP):
            # Leave alone a signal that the caller handles or ignores, as `nohup` does.
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, signal.default_int_handler)
                changed.append(number)
    try:
        yield
    finally:
        for number in changed:
            signal.signal(number, signal.SIG_DFL)
