"""Shows a run as it goes, on standard error: a live view on a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from crosswarp.pipeline.context import Observer
from crosswarp.reports.terminal import label, paint
from crosswarp.results import Result, Status
from crosswarp.runtimes.log import Log


class _Lines(Observer):
    def started(self, variant: str, step: str, log: Log) -> None:
        click.echo(f"{variant} {step} ...", err=True)

    def finished(self, result: Result) -> None:
        click.echo(f"{result.variant} {result.step}: {paint(label(result), result.status)}", err=True)


class _Live(Observer):
    def __init__(self) -> None:
        self.steps: dict[tuple[str, str], Result | tuple[float, Log]] = {}

    def started(self, variant: str, step: str, log: Log) -> None:
        self.steps[variant, step] = (time.monotonic(), log)

    def finished(self, result: Result) -> None:
        self.steps[result.variant, result.step] = result

    def view(self) -> str:
        lines = []
        for (variant, step), state in list(self.steps.items()):
            if not isinstance(state, Result):
                doing = "".join(state[1].last_lines()).strip()
                lines.append(f"{variant} {step} {time.monotonic() - state[0]:4.0f} s  {doing}")
            elif state.status in (Status.FAILED, Status.ERROR):
                lines.insert(0, f"{variant} {step}: {paint(label(state), state.status)}")
        done = sum(isinstance(state, Result) for state in list(self.steps.values()))
        return "\n".join([f"{done} steps done", *lines])


@contextmanager
def progress() -> Iterator[Observer]:
    if not sys.stderr.isatty():
        yield _Lines()
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    observer = _Live()

    def render() -> Text:
        return Text.from_ansi(observer.view(), no_wrap=True, overflow="ellipsis")

    with Live(console=Console(stderr=True), get_renderable=render, transient=True, redirect_stdout=False):
        yield observer
