"""The steps that a report should have results for.

In CI, `plan --save` lists them before any job starts, so that the report notices a job that left no result.
"""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from crosswarp.errors import UsageError
from crosswarp.matrix.model import Matrix
from crosswarp.results import FORMAT, Result, Status, refuse_newer

NO_RESULT = "it was planned, and its job left no result"
"""The `reason` of a placeholder whose step was assigned to a CI job. `merge` recognises those by this text."""


class ExpectedResults(msgspec.Struct, frozen=True, kw_only=True):
    """The steps of one commit. This is the file that `plan --save` writes."""

    schema: int = FORMAT
    commit: str | None
    time: float | None = None
    """When the plan was made, as a Unix time. Older results are ignored. None if there was no plan."""
    results: list[Result]
    """A `not-run` placeholder for each step, which is reported unless a stored result replaces it."""
    warnings: tuple[str, ...] = ()

    @property
    def is_planned(self) -> bool:
        return self.time is not None


def read_plans(paths: Sequence[Path]) -> ExpectedResults:
    """Read and join files that `plan --save` wrote, such as one for the variants and one for the sweep."""
    joined = _read_plan(paths[0])
    for path in paths[1:]:
        plan = _read_plan(path)
        if plan.commit != joined.commit:
            raise UsageError(f"{paths[0]} and {path} are plans for different commits")
        joined = replace(
            joined,
            time=min(joined.time or 0, plan.time or 0),
            results=joined.results + plan.results,
            warnings=joined.warnings + plan.warnings,
        )
    return joined


def _read_plan(path: Path) -> ExpectedResults:
    try:
        plan = msgspec.json.decode(path.read_bytes(), type=ExpectedResults)
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} is no plan ({error}); write one with `crosswarp plan --save`") from None
    refuse_newer(plan.schema, path)
    return plan


def without_plan(matrix: Matrix, commit: str | None) -> ExpectedResults:
    """Expect every step of the matrix as an optional step. This is for `crosswarp report` without `--plan`."""
    placeholders = []
    for variant in matrix.variants:
        for step in variant.step_names:
            placeholder = Result(
                variant=variant.name,
                step=step,
                status=Status.NOT_RUN,
                reason="no result is stored",
                required=False,
                canary=variant.canary,
            )
            placeholders.append(placeholder)
    return ExpectedResults(commit=commit, results=placeholders)
