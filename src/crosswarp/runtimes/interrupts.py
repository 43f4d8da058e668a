"""Lets a run clean up when it receives SIGTERM or SIGHUP."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interruptible() -> Iterator[None]:
    """Make SIGTERM and SIGHUP raise KeyboardInterrupt, as Ctrl-C does, instead of ending the process at once."""
    overridden_signals = []
    if threading.current_thread() is threading.main_thread():  # no other thread may set a handler
        for number in (signal.SIGTERM, signal.SIGHUP):
            # Don't override a signal that is already handled or ignored. For example, `nohup` ignores SIGHUP.
            if signal.getsignal(number) is signal.SIG_DFL:
                signal.signal(number, signal.default_int_handler)
                overridden_signals.append(number)
    try:
        yield
    finally:
        for number in overridden_signals:
            signal.signal(number, signal.SIG_DFL)
