"""Shows a run as it goes, on standard error: a live view on a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click
import msgspec

from crosswarp.pipeline.context import Observer
from crosswarp.reports.terminal import label, paint
from crosswarp.reports.wording import is_broken, step_title
from crosswarp.results import Result
from crosswarp.runtimes.heartbeat import Heartbeat, current_activity
from crosswarp.runtimes.log import Log


@contextmanager
def progress() -> Iterator[Observer]:
    """Give an observer that shows the steps of a run, in the way that suits standard error."""
    if sys.stderr.isatty():
        with _live_view() as observer:
            yield observer
    else:
        with Heartbeat() as heartbeat:
            yield _PlainLines(heartbeat)


class _PlainLines(Observer):
    """Prints a line when a step starts, when it ends, and now and then in between."""

    def __init__(self, heartbeat: Heartbeat) -> None:
        self.heartbeat = heartbeat

    def started(self, variant: str, step: str, log: Log) -> None:
        title = f"{variant} {step}"
        click.echo(f"{title} ...", err=True)
        self.heartbeat.start(title, log)

    def finished(self, result: Result) -> None:
        self.heartbeat.stop(step_title(result))
        click.echo(_outcome_line(result), err=True)


class _RunningStep(msgspec.Struct, frozen=True):
    started: float
    log: Log


class _LiveState(Observer):
    """Keeps the state of each step, for a view that is drawn again several times a second."""

    def __init__(self) -> None:
        self.steps: dict[str, _RunningStep | Result] = {}

    def started(self, variant: str, step: str, log: Log) -> None:
        self.steps[f"{variant} {step}"] = _RunningStep(time.monotonic(), log)

    def finished(self, result: Result) -> None:
        self.steps[step_title(result)] = result

    def text(self) -> str:
        """Write how many steps are done, then those that broke, then those that are running."""
        done = 0
        broken = []
        running = []
        # A copy, because the steps' threads add to it meanwhile.
        for title, state in self.steps.copy().items():
            if isinstance(state, _RunningStep):
                elapsed = time.monotonic() - state.started
                running.append(f"{title} {elapsed:4.0f} s  {current_activity(state.log)}")
                continue
            done += 1
            if is_broken(state):
                broken.append(_outcome_line(state))
        return "\n".join([f"{done} steps done", *reversed(broken), *running])


@contextmanager
def _live_view() -> Iterator[Observer]:
    # rich is slow to import, and only a terminal needs it.
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    state = _LiveState()

    def render() -> Text:
        return Text.from_ansi(state.text(), no_wrap=True, overflow="ellipsis")

    # While the view is up, rich takes whatever is written to sys.stderr, such as the lines of --verbose, and prints
    # it above the view. With soft_wrap, it adds no line breaks to a long command, which can then be copied.
    console = Console(stderr=True, soft_wrap=True)
    with Live(console=console, get_renderable=render, transient=True, redirect_stdout=False, redirect_stderr=True):
        yield state


def _outcome_line(result: Result) -> str:
    return f"{step_title(result)}: {paint(label(result), result.status)}"
