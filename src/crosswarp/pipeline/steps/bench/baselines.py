"""Finds or makes the build that a `bench` check compares with. Wherever it comes from, it arrives as an export."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from crosswarp.bench.revision import WAY_OUT, NoBaseline, baseline_commit, require_comparison
from crosswarp.errors import InfrastructureError, UnavailableError, UsageError
from crosswarp.git.calls import git_text, resolve
from crosswarp.git.clone import Clone
from crosswarp.matrix.load import load_matrix
from crosswarp.matrix.model import Matrix, Step, Variant
from crosswarp.pipeline.artifacts import Artifacts
from crosswarp.pipeline.context import Context, Options
from crosswarp.pipeline.export import MANIFEST, open_export
from crosswarp.pipeline.plan import Task, task_for
from crosswarp.results import Result, Status
from crosswarp.runtimes.log import Log
from crosswarp.storage import storable

_WHY_NOT = "missing.txt"


class Baseline(msgspec.Struct, frozen=True):
    commit: str | None
    key: str | None
    """Its build's."""
    artifacts: Artifacts

    @property
    def label(self) -> str:
        return self.commit[:12] if self.commit else "the baseline"


class Baselines:
    def __init__(self, context: Context, run_plan: Callable[[Matrix, Sequence[Task], Options], list[Result]]) -> None:
        self._context = context
        self._run_plan = run_plan
        self._checkouts: dict[str, Path] = {}

    def export(self, variant: Variant, step: Step, log: Log) -> None:
        """Puts it inside the variant's export, for a machine that has no compiler and no history."""
        assert self._context.options.export
        folder = _inside(self._context.options.export, variant, step)
        try:
            self._build(variant, step, folder, log)
        except NoBaseline as error:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / _WHY_NOT).write_text(storable(str(error)), encoding="utf-8")

    def find(self, variant: Variant, step: Step, log: Log) -> Baseline:
        """Raises NoBaseline."""
        options = self._context.options
        if not (options.against or options.against_from):
            require_comparison(step)
        if options.against_from:
            folder = options.against_from
        elif export := options.export or (None if options.against else options.prebuilt):
            folder = _inside(export, variant, step)
            with suppress(FileNotFoundError):
                raise NoBaseline((folder / _WHY_NOT).read_text(encoding="utf-8", errors="replace"))
            if not folder.exists():
                raise NoBaseline(f"{export} holds no baseline for `{step.name}`; export again with that step")
        else:
            self._build(variant, step, folder := self._scratch(), log)
        try:
            found = open_export(folder, variant, self._scratch())
        except UsageError as error:
            raise NoBaseline(str(error)) from None
        if not found:
            raise NoBaseline(f"{folder} holds no build of {variant.name}")
        return Baseline(found[0].commit, found[0].build.key, found[1])

    def _build(self, variant: Variant, step: Step, folder: Path, log: Log) -> None:
        root, options = self._context.matrix.root, self._context.options
        if options.against:
            commit = resolve(root, options.against)
        else:
            commit = baseline_commit(root, step, self._context.matrix.release_tags)
        log.say(f"crosswarp: building the baseline, {commit[:12]}")
        results = self._scratch()
        try:
            matrix, earlier = self._as_it_was(commit, variant)
            task = task_for(earlier, (), strict=True)
            apart = Options(runtime=options.runtime, fresh=options.fresh, jobs=options.jobs, results=results)
            build, _ = self._run_plan(matrix, [task], replace(apart, export=folder))
        except (UsageError, UnavailableError) as error:
            raise NoBaseline(f"the baseline, {commit[:12]}, can't be built: {error}; {WAY_OUT}") from None
        if not (folder / variant.name / MANIFEST).exists():
            why = build.cause.message if build.cause else build.reason
            if build.status is Status.ERROR:  # no fault of that commit's, and no reason to let the change through
                raise InfrastructureError(f"the baseline, {commit[:12]}, could not be built: {why}")
            raise NoBaseline(f"the baseline, {commit[:12]}, does not build: {why}; {WAY_OUT}")

    def _as_it_was(self, commit: str, variant: Variant) -> tuple[Matrix, Variant]:
        """Under its own matrix.yaml where that has the variant, so that a change of flags is measured too."""
        matrix = self._context.matrix
        assert matrix.path
        if commit not in self._checkouts:
            top = (matrix.root / git_text(matrix.root, "rev-parse", "--show-cdup")).resolve()
            clone = Clone(top, self._scratch().resolve())
            clone.check_out(commit)
            self._checkouts[commit] = clone.folder / matrix.root.relative_to(top)
        if not (root := self._checkouts[commit]).is_dir():
            raise UsageError(f"it has no folder {root.name}")
        with suppress(UsageError):
            earlier = load_matrix(root / matrix.path.name).variants
            variant = next((row for row in earlier if row.name == variant.name and row.build), variant)
        return replace(matrix, root=root, path=root / matrix.path.name), variant

    def _scratch(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._context.runtimes.scratch))


def _inside(export: Path, variant: Variant, step: Step) -> Path:
    return export / variant.name / "baselines" / step.name
