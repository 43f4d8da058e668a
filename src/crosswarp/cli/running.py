"""The options of a run, which `crosswarp run` and the nox sessions both take."""

from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from crosswarp.cli.options import repeat_flags, runtime_option
from crosswarp.cli.output import F
from crosswarp.errors import UsageError
from crosswarp.matrix.model import Matrix
from crosswarp.pipeline.context import Options
from crosswarp.pipeline.plan import Task
from crosswarp.pipeline.runner import run_plan
from crosswarp.reports.progress import progress
from crosswarp.results import Result
from crosswarp.runtimes.model import RuntimeName

_FOLDER = click.Path(file_okay=False, path_type=Path)
_OPTIONS = (
    click.option("--since", metavar="REV", help="Leave out the steps that the changes since REV can't affect."),
    click.option("--export", type=_FOLDER, help="Write the builds here, for checking on another machine."),
    click.option("--from", "prebuilt", type=_FOLDER, help="Check the builds in this export instead of building."),
    click.option("--no-cache", is_flag=True, help="Reuse no step and no object file."),
    click.option("-j", "--jobs", type=click.IntRange(1), help="Compilers at once. Default: as cores and memory allow."),
    runtime_option,
)


def run_options(function: F) -> F:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


class RunRequest(msgspec.Struct, frozen=True):
    since: str | None
    export: Path | None
    prebuilt: Path | None
    no_cache: bool
    jobs: int | None
    runtime: RuntimeName | None
    matrix_path: Path | None

    def __post_init__(self) -> None:
        if self.export and self.prebuilt:
            raise UsageError("--export builds and --from doesn't; use one of them")

    def run(self, matrix: Matrix, tasks: Sequence[Task]) -> list[Result]:
        if self.since:
            from crosswarp.pipeline.affected import needed_since

            impact = needed_since(matrix, [task.variant for task in tasks], self.since)
            tasks = [impact.narrow(task) for task in tasks]
            for warning in impact.warnings:
                click.echo(f"warning: {warning}", err=True)
        options = Options(
            runtime=self.runtime,
            export=self.export,
            prebuilt=self.prebuilt,
            fresh=frozenset(step for task in tasks for step in task.steps if self.no_cache),
            jobs=self.jobs,
            flags=repeat_flags(self.runtime, self.matrix_path, self.prebuilt),
        )
        with progress() as observer:
            return run_plan(matrix, tasks, options, observer)
