"""Shows a run's progress on stderr: a live view on a terminal, and plain lines elsewhere."""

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
    """Yield an observer that shows the steps of a run: live if stderr is a terminal, and as plain lines otherwise."""
    if sys.stderr.isatty():
        with _live_view() as observer:
            yield observer
    else:
        with Heartbeat() as heartbeat:
            yield _PlainLines(heartbeat)


class _PlainLines(Observer):
    """Prints a line when a step starts and when it ends. `Heartbeat` prints periodic lines while the step runs."""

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
    start_time: float
    log: Log


class _LiveState(Observer):
    """Keeps the state of each step, for a view that is redrawn several times a second."""

    def __init__(self) -> None:
        self.steps: dict[str, _RunningStep | Result] = {}

    def started(self, variant: str, step: str, log: Log) -> None:
        self.steps[f"{variant} {step}"] = _RunningStep(time.monotonic(), log)

    def finished(self, result: Result) -> None:
        self.steps[step_title(result)] = result

    def text(self) -> str:
        """Write the number of finished steps, then a line for each failure or error, then one for each running step."""
        done_count = 0
        failure_lines = []
        running_lines = []
        # Iterate over a copy, because the steps' threads add to the dict concurrently.
        for title, state in self.steps.copy().items():
            if isinstance(state, _RunningStep):
                elapsed = time.monotonic() - state.start_time
                running_lines.append(f"{title} {elapsed:4.0f} s  {current_activity(state.log)}")
                continue
            done_count += 1
            if is_broken(state):
                failure_lines.append(_outcome_line(state))
        return "\n".join([f"{done_count} steps done", *reversed(failure_lines), *running_lines])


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
    # it above the view. soft_wrap stops rich from breaking a long command into lines, so it can be copied.
    console = Console(stderr=True, soft_wrap=True)
    with Live(console=console, get_renderable=render, transient=True, redirect_stdout=False, redirect_stderr=True):
        yield state


def _outcome_line(result: Result) -> str:
    return f"{step_title(result)}: {paint(label(result), result.status)}"
