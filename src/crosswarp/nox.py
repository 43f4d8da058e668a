"""The matrix as nox sessions. In a noxfile: `crosswarp.nox.register()`."""

import logging
import os
import sys
from pathlib import Path
from typing import Any

import click
import nox

from crosswarp.cli.running import RunRequest, run_options
from crosswarp.errors import CrosswarpError
from crosswarp.matrix.load import find_matrix
from crosswarp.matrix.model import AUDIT, BUILD, Matrix, Variant
from crosswarp.pipeline.plan import Task, task_for
from crosswarp.reports.terminal import label, summary, why
from crosswarp.results import Result, Status, nothing_could_run
from crosswarp.settings import in_ci
from crosswarp.storage import RESULTS_FOLDER

_COMMANDS = {
    "guards": "Find dead and wrong version guards.",
    "triage": "Find the commit that broke a variant, and try its revert.",
}


def register(matrix: str | os.PathLike[str] | None = None) -> None:
    """Adds `build(NAME)` and `CHECK(NAME)` for each variant, tagged by backend and tier, and `guards` and `triage`."""
    path = Path(matrix).absolute() if matrix else None
    flags = ("--matrix", str(path)) if path else ()
    try:
        sessions = _Sessions(find_matrix(path), path)
    except CrosswarpError as error:
        click.echo(f"error: {error}", err=True)
        sys.exit(error.exit_code)
    for library in ("docker", "urllib3", "filelock"):  # nox prints every library's debug messages
        logging.getLogger(library).setLevel(logging.WARNING)
    for step in sessions.steps:
        sessions.add(step)
    for name, description in _COMMANDS.items():
        if name not in sessions.steps:
            _add_command(name, description, flags)


def _add_command(name: str, description: str, flags: tuple[str, ...]) -> None:
    def run(session: nox.Session) -> None:
        session.run(sys.executable, "-m", "crosswarp", name, *flags, *session.posargs)

    run.__doc__ = description
    nox.session(name=name, venv_backend="none", default=False)(run)


@click.command(add_help_option=False)
@run_options
def _parse_arguments(**options: Any) -> dict[str, Any]:
    return options


class _Sessions:
    """The first session to start runs all the selected ones side by side. Each then reports its own result."""

    def __init__(self, matrix: Matrix, path: Path | None) -> None:
        self.matrix = matrix
        self.path = path
        self.steps = list(dict.fromkeys(s for variant in matrix.variants for s in variant.step_names if s != AUDIT))
        self.results: dict[tuple[str, str], Result] = {}
        self.error: str | None = None

    def add(self, step: str) -> None:
        def run(session: nox.Session, variant: Variant) -> None:
            self._report(session, variant, step)

        run.__doc__ = "Build the variant, and audit it." if step == BUILD else f"Run the `{step}` check."
        variants = [variant for variant in self.matrix.variants if step in variant.step_names]
        params = [nox.param(item, id=item.name, tags=[str(item.backend), *item.tiers]) for item in variants]
        # Not under nox's -j: sessions in separate processes could not keep benchmarks apart from builds.
        nox.session(name=step, venv_backend="none", allow_parallel=False)(nox.parametrize("variant", params)(run))

    def _report(self, session: nox.Session, variant: Variant, step: str) -> None:
        if (variant.name, step) not in self.results and not self.error:
            self._run_selected(session)
        if self.error:
            session.error(self.error)
        own = [self.results[variant.name, name] for name in dict.fromkeys((BUILD, AUDIT, step))]
        result = next((result for result in own if not result.status.is_good), own[0 if step == BUILD else -1])
        if result.status is Status.PASSED:
            session.log(": ".join(filter(None, [label(result), why(result)])))
            return
        if result.status is Status.MEASURED:
            message = f"{label(result)}, with no verdict: {why(result)}"
            if result.is_missed:
                session.error(message)
            session.skip(message)  # nox would say no more of a success than that it was one
        message = why(result) if result.step == step or result.reason else f"its {result.step}: {why(result)}"
        nothing_ran = nothing_could_run(self.results.values())
        optional = result.status is Status.NOT_RUN and not result.required and not nothing_ran
        if variant.canary or optional:
            session.skip(f"canary, {label(result)}: {message}" if variant.canary else message)
        session.error(message)

    def _run_selected(self, session: nox.Session) -> None:
        try:
            request = RunRequest(**_parse_arguments.main(session.posargs, standalone_mode=False), matrix_path=self.path)
            results = request.run(self.matrix, self._tasks(session, exporting=bool(request.export)))
        except click.ClickException as error:
            self.error = error.format_message()
            return
        except (CrosswarpError, OSError) as error:
            self.error = str(error)
            return
        self.results |= {(result.variant, result.step): result for result in results}
        click.echo(f"\n{summary(results, self.matrix.root / RESULTS_FOLDER)}\n")

    def _tasks(self, session: nox.Session, *, exporting: bool) -> list[Task]:
        # nox has no public way to ask which sessions are selected, or how they were.
        runner = session._runner
        config = runner.global_config
        selected = {other.friendly_name for other, queued in runner.manifest.list_all_sessions() if queued}
        selected.add(runner.friendly_name)
        by_filter = bool(config.tags or config.keywords)
        by_name = bool(config.sessions) and config.sessions != nox.options.sessions
        tasks = []
        for variant in self.matrix.variants:
            if steps := [step for step in variant.step_names if f"{step}({variant.name})" in selected]:
                # A lone session that skipped would leave nox's exit code at 0.
                named = steps if by_name or len(selected) == 1 else ()
                strict = bool(named) or by_filter or in_ci()
                tasks.append(task_for(variant, steps, named=named, strict=strict, exporting=exporting))
        return tasks
