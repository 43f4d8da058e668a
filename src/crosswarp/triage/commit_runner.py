"""Runs steps at any commit of a scratch clone, within a time budget, and keeps what they showed."""

import filecmp
import signal
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from crosswarp.bench.revision import NoBaseline, baseline_commit
from crosswarp.errors import UsageError
from crosswarp.git.calls import GitError
from crosswarp.git.changes import changes_since
from crosswarp.git.history import CloneHistory
from crosswarp.matrix.load import load_matrix
from crosswarp.matrix.model import AUDIT, BUILD, Matrix, Step, Variant
from crosswarp.pipeline.context import Observer, Options
from crosswarp.pipeline.plan import task_for
from crosswarp.pipeline.runner import run_plan
from crosswarp.results import Result, Status
from crosswarp.sources.snapshot import is_input, project_files
from crosswarp.storage import storable
from crosswarp.triage.evidence import Evidence, short
from crosswarp.triage.model import Need


class OutOfTime(BaseException):
    """Like Ctrl-C, it must get past whatever turns an error into a step's result."""


class Watcher:
    def ran(self, where: str, result: Result) -> None:
        """`where` is a commit, or a name for a tree that is not one."""


def step_of(variant: Variant, name: str) -> Step | None:
    return variant.build if name in (BUILD, AUDIT) else next((c for c in variant.checks if c.name == name), None)


class _Collector(Observer):
    def __init__(self, watcher: Watcher, where: str) -> None:
        self.watcher, self.where = watcher, where
        self.results: list[Result] = []

    def finished(self, result: Result) -> None:
        self.results.append(result)
        self.watcher.ran(self.where, result)


class CommitRunner:
    def __init__(
        self, matrix: Matrix, clone: CloneHistory, head: str, options: Options, budget: float | None, watcher: Watcher
    ) -> None:
        """`matrix` is the user's own, in their working tree."""
        assert matrix.path
        self.matrix, self.clone, self.head, self.options, self.watcher = matrix, clone, head, options, watcher
        self.root = clone.folder / matrix.root.relative_to(clone.source)
        self.matrix_name = matrix.path.name
        self.evidence = Evidence()
        self.baselines: dict[tuple[str, str], str | None] = {}
        """By variant and step. Every commit is compared with HEAD's baseline, and not with one of its own."""
        self.names = {head: "HEAD"}
        self._deadline = None if budget is None else time.monotonic() + budget
        self._matrices: dict[str, Matrix | None] = {}
        self._built: set[str | None] = set()
        """Keys of the builds that really ran, as against coming from the cache."""

    def path(self, name: str) -> str:
        """From the project's root to the repository's top."""
        return (self.root / name).relative_to(self.clone.folder).as_posix()

    def own_matrix(self, commit: str) -> Matrix | None:
        """None if the commit has none that can be read."""
        if commit not in self._matrices:
            self._matrices[commit] = None
            if (text := self.clone.read(commit, self.path(self.matrix_name))) is not None:
                (copy := self.clone.folder / ".git/matrix.yaml").write_bytes(text)
                try:
                    loaded = load_matrix(copy)
                except UsageError:
                    return None
                self._matrices[commit] = replace(loaded, root=self.root, path=self.root / self.matrix_name)
        return self._matrices[commit]

    def matrices(self, commit: str) -> list[Matrix]:
        """A commit is built as it says itself; what it says nothing of, as HEAD does."""
        users = replace(self.matrix, root=self.root, path=self.root / self.matrix_name)
        return [matrix for matrix in (self.own_matrix(commit), self.own_matrix(self.head), users) if matrix]

    def variant(self, commit: str, name: str, step: str) -> Variant:
        known = [*self.matrices(commit), *self._matrices.values()]  # a revert may bring back a row that HEAD lacks
        return next(found for matrix in known if (found := find_variant(matrix, name, step)))

    def run(self, needs: Iterable[Need]) -> None:
        """Adds at least one result for each need. Raises OutOfTime."""
        batches: dict[tuple[str, bool, str | None], list[Need]] = defaultdict(list)
        for need in needs:
            batches[need.commit, need.fresh, self.baseline(need.variant, need.step)].append(need)
        for (commit, fresh, against), batch in batches.items():
            rows: list[tuple[Variant, set[str]]] = []
            for need in batch:
                variant = self.variant(commit, need.variant, need.step)
                if all(variant != row for row, _ in rows):
                    rows.append((variant, set()))
                next(steps for row, steps in rows if row == variant).add(need.step)
            while rows:  # one name may stand for two rows, where a check is newer than the commit
                together = list({row[0].name: row for row in rows}.values())
                rows = [row for row in rows if row not in together]
                self._run_at(commit, together, fresh, against)

    def baseline(self, name: str, step: str) -> str | None:
        if (name, step) not in self.baselines:
            self.baselines[name, step] = None
            variant = find_variant(self.matrix, name, step)
            if variant and (check := step_of(variant, step)) and check.bench:
                with suppress(NoBaseline, UsageError):  # it depends on the user's branch, which the clone is not on
                    self.baselines[name, step] = baseline_commit(self.matrix.root, check, self.matrix.release_tags)
        return self.baselines[name, step]

    def checked_out_differently(self, name: str, step: str) -> str | None:
        """Find an input of a step that the user has not edited, and that the clone still holds other bytes for.

        A filter does that if it needs a key or a script that only the user's repository has.
        """
        variant = self.variant(self.head, name, step)
        steps = [found for found in (variant.build, step_of(variant, step)) if found]
        edited = [change.path.rstrip("/") for change in changes_since(self.matrix.root, self.head)]
        self.clone.check_out(self.head)
        for path in project_files(self.root):
            if is_input(path, edited) or not any(is_input(path, found.inputs) for found in steps):
                continue
            ours, theirs = self.root / path, self.matrix.root / path
            if ours.is_file() and theirs.is_file() and not filecmp.cmp(ours, theirs, shallow=False):
                return storable(path)
        return None

    def run_working_tree(self, steps: Mapping[str, Collection[str]]) -> list[Result]:
        rows = [(variant, steps[variant.name]) for variant in self.matrix.variants if variant.name in steps]
        collector = _Collector(self.watcher, "working tree")
        self._run_plan(self.matrix, rows, self.options, collector)
        return collector.results

    def _run_at(self, commit: str, rows: list[tuple[Variant, set[str]]], fresh: bool, against: str | None) -> None:
        again = {step for _, steps in rows for step in steps if fresh}
        builds = [self.evidence.of(commit, variant.name, BUILD) for variant, _ in rows]
        if fresh and not all(results and results[-1].key in self._built for results in builds):
            again.add(BUILD)
        collector = _Collector(self.watcher, self.names.get(commit, short(commit)))
        options = replace(self.options, fresh=frozenset(again), against=against)
        try:
            self.clone.check_out(commit)
            self._run_plan(self.matrices(commit)[0], rows, options, collector)
        except (GitError, UsageError) as error:  # an input or a submodule that this commit lacks
            if isinstance(error, UsageError) and len(rows) > 1:  # it may be the fault of one alone
                for row in rows:
                    self._run_at(commit, [row], fresh, against)
                return
            reason = storable(str(error))
            for variant, steps in rows:
                for step in steps:
                    collector.finished(Result(variant=variant.name, step=step, status=Status.NOT_RUN, reason=reason))
        finally:
            self._record(commit, collector.results)

    def _record(self, commit: str, results: list[Result]) -> None:
        self._built |= {result.key for result in results if result.step == BUILD and not result.cached}
        # A pass on an old build's output doesn't show that the commit passes now.
        old = {result.variant for result in results if result.step == BUILD and result.key not in self._built}
        for result in results:
            cached = result.cached or (result.variant in old and result.status.is_good)
            self.evidence.add(replace(result, commit=commit, dirty=False, cached=cached, log=None))

    def _run_plan(
        self, matrix: Matrix, rows: Iterable[tuple[Variant, Collection[str]]], options: Options, observer: Observer
    ) -> None:
        tasks = [task_for(variant, steps, strict=True) for variant, steps in rows]
        with self._timer():
            run_plan(matrix, tasks, options, observer)

    def check_time(self) -> float | None:
        """The seconds that are left."""
        left = None if self._deadline is None else self._deadline - time.monotonic()
        if left is not None and left <= 0:
            raise OutOfTime
        return left

    @contextmanager
    def _timer(self) -> Iterator[None]:
        def expire(*_: object) -> None:
            raise OutOfTime

        if (left := self.check_time()) is None:
            yield
            return
        previous = signal.signal(signal.SIGALRM, expire)
        signal.setitimer(signal.ITIMER_REAL, left)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)


def find_variant(matrix: Matrix | None, name: str, step: str) -> Variant | None:
    variants = matrix.variants if matrix else ()
    return next((v for v in variants if v.name == name and v.build and step in v.step_names), None)
