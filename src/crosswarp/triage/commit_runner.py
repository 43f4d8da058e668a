"""Runs steps at any commit of a scratch clone, within a time budget, and keeps their results as evidence."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from crosswarp.bench.revision import NoBaseline, baseline_commit
from crosswarp.errors import UsageError
from crosswarp.git.calls import GitError
from crosswarp.git.history import CloneHistory
from crosswarp.matrix.model import AUDIT, BUILD, Matrix, Variant
from crosswarp.pipeline.context import Observer, Options
from crosswarp.pipeline.plan import task_for
from crosswarp.pipeline.runner import run_plan
from crosswarp.results import Result, Status
from crosswarp.runtimes.heartbeat import Heartbeat
from crosswarp.runtimes.log import Log
from crosswarp.storage import valid_utf8
from crosswarp.triage.budget import TimeBudget
from crosswarp.triage.evidence import Evidence
from crosswarp.triage.lost_tests import skip_notices
from crosswarp.triage.matrices import MatrixHistory, find_step, find_variant
from crosswarp.triage.model import Need
from crosswarp.triage.wording import short

OnResult = Callable[[str, Result], None]
"""Is called as each step ends, with a name for what it ran on, such as `HEAD` or `working tree`, and its result."""


class _Batch(NamedTuple):
    """What the needs have in common that one run of the pipeline can serve."""

    commit: str
    fresh: bool
    baseline: str | None


class _VariantSteps(NamedTuple):
    variant: Variant
    steps: set[str]


class _Collector(Observer):
    """Keeps the results of one run of the pipeline, and passes each on as it comes."""

    def __init__(self, on_result: OnResult | None, where: str) -> None:
        self._on_result = on_result
        self._where = where
        self.results: list[Result] = []
        self.heartbeat = Heartbeat()

    def started(self, variant: str, step: str, log: Log) -> None:
        if self._on_result:  # someone is following the progress
            self.heartbeat.start(f"{self._where}: {variant} {step}", log)

    def finished(self, result: Result) -> None:
        self.heartbeat.stop(f"{self._where}: {result.variant} {result.step}")
        self.results.append(result)
        if self._on_result:
            self._on_result(self._where, result)


class CommitRunner:
    """Checks commits out in the scratch clone, and runs the pipeline on them."""

    def __init__(
        self,
        users_matrix: Matrix,
        clone: CloneHistory,
        head: str,
        options: Options,
        budget: TimeBudget,
        on_result: OnResult | None,
    ) -> None:
        self.users_matrix = users_matrix
        """The matrix in the user's working tree."""
        self.clone = clone
        self.head = head
        self.options = options
        self.budget = budget
        self.matrices = MatrixHistory(users_matrix, clone, head)
        self.evidence = Evidence()
        self.baselines: dict[tuple[str, str], str | None] = {}
        """The commit that each benchmark is compared with, by variant and step."""
        self.commit_names = {head: "HEAD"}
        """What the progress lines call a commit, in place of its hash."""
        self._on_result = on_result
        self._fresh_builds: set[str | None] = set()
        """The cache keys of the builds that really ran in this triage."""
        self._printed_skips: dict[tuple[str, str, str], list[str]] = defaultdict(list)

    def run(self, needs: Iterable[Need]) -> None:
        """Add at least one result for each need to the evidence. Raise OutOfTime if the budget runs out."""
        batches: dict[_Batch, list[Need]] = defaultdict(list)
        for need in needs:
            batch = _Batch(need.commit, need.fresh, self.baseline(need.variant, need.step))
            batches[batch].append(need)

        for batch, batch_needs in batches.items():
            waiting = self._group_by_variant(batch_needs)
            # Where a check is newer than the commit, its variant is defined by HEAD's matrix, and the variant's other
            # steps by the commit's. One run can't hold two variants of one name, so they take turns.
            while waiting:
                one_of_each_name = list({item.variant.name: item for item in waiting}.values())
                waiting = [item for item in waiting if item not in one_of_each_name]
                self._run_batch(batch, one_of_each_name)

    def run_working_tree(self, steps_by_variant: Mapping[str, Collection[str]]) -> list[Result]:
        """Run steps on the user's own files, uncommitted changes included. The results don't become evidence."""
        wanted = []
        for variant in self.users_matrix.variants:
            if variant.name in steps_by_variant:
                wanted.append(_VariantSteps(variant, set(steps_by_variant[variant.name])))
        collector = _Collector(self._on_result, "working tree")
        self._run_pipeline(self.users_matrix, wanted, self.options, collector)
        return collector.results

    def printed_skips(self, commit: str, variant: str, step: str) -> list[str]:
        """List the lines in which a check that has no test runner said, at this commit, that it skips something."""
        return self._printed_skips[commit, variant, step]

    def baseline(self, variant: str, step: str) -> str | None:
        """Give the commit that a benchmark is compared with. It is HEAD's baseline, whichever commit is being run."""
        if (variant, step) not in self.baselines:
            self.baselines[variant, step] = self._find_baseline(variant, step)
        return self.baselines[variant, step]

    def _find_baseline(self, variant_name: str, step_name: str) -> str | None:
        matrix = self.users_matrix
        variant = find_variant(matrix, variant_name, step_name)
        step = find_step(variant, step_name) if variant else None
        if not step or not step.bench:
            return None
        # Ask the user's repository, since a baseline depends on their branch, which the clone is not on.
        try:
            return baseline_commit(matrix.root, step, matrix.release_tags)
        except (NoBaseline, UsageError):
            return None

    def _group_by_variant(self, needs: Iterable[Need]) -> list[_VariantSteps]:
        """Gather the steps that share one definition of a variant."""
        groups: list[_VariantSteps] = []
        for need in needs:
            variant = self.matrices.variant(need.commit, need.variant, need.step)
            same = [group for group in groups if group.variant == variant]
            if same:
                same[0].steps.add(need.step)
            else:
                groups.append(_VariantSteps(variant, {need.step}))
        return groups

    def _run_batch(self, batch: _Batch, wanted: Sequence[_VariantSteps]) -> None:
        options = replace(self.options, fresh=self._steps_to_run_uncached(batch, wanted), against=batch.baseline)
        collector = _Collector(self._on_result, self.commit_names.get(batch.commit, short(batch.commit)))
        try:
            self.clone.check_out(batch.commit)
            self._run_pipeline(self.matrices.in_force_at(batch.commit), wanted, options, collector)
        except GitError as error:  # such as a submodule that can't be had
            _report_not_run(collector, wanted, error)
        except UsageError as error:  # such as an input that this commit lacks
            if len(wanted) == 1:
                _report_not_run(collector, wanted, error)
            else:
                # It may be the fault of one variant alone.
                for item in wanted:
                    self._run_batch(batch, [item])
        finally:
            # What ended before the time ran out is evidence too.
            self._record(batch.commit, collector.results)

    def _steps_to_run_uncached(self, batch: _Batch, wanted: Sequence[_VariantSteps]) -> frozenset[str]:
        if not batch.fresh:
            return frozenset()
        steps = set()
        for item in wanted:
            steps |= item.steps
            # A fresh check needs a fresh build, but one such build serves all of the check's repeats.
            builds = self.evidence.of(batch.commit, item.variant.name, BUILD)
            if not builds or builds[-1].key not in self._fresh_builds:
                steps.add(BUILD)
        return frozenset(steps)

    def _run_pipeline(
        self, matrix: Matrix, wanted: Iterable[_VariantSteps], options: Options, collector: _Collector
    ) -> None:
        tasks = [task_for(item.variant, item.steps, strict=True) for item in wanted]
        with self.budget.enforced(), collector.heartbeat:
            run_plan(matrix, tasks, options, collector)

    def _record(self, commit: str, results: Sequence[Result]) -> None:
        builds = [result for result in results if result.step == BUILD]
        self._fresh_builds |= {build.key for build in builds if not build.cached}
        variants_on_old_builds = {build.variant for build in builds if build.key not in self._fresh_builds}
        for result in results:
            # A pass on the output of an old build doesn't show that the commit passes now, so it counts as cached.
            rests_on_old_build = result.status.is_good and result.variant in variants_on_old_builds
            cached = result.cached or rests_on_old_build
            # The log is in the scratch folder, which won't last.
            self._note_printed_skips(commit, result)
            self.evidence.add(replace(result, commit=commit, dirty=False, cached=cached, log=None))

    def _note_printed_skips(self, commit: str, result: Result) -> None:
        if result.step in (BUILD, AUDIT) or result.tests or not result.log or not self.options.results:
            return
        output = (self.options.results / result.log).read_text(encoding="utf-8", errors="replace")
        self._printed_skips[commit, result.variant, result.step] += skip_notices(output)


def _report_not_run(collector: _Collector, wanted: Iterable[_VariantSteps], error: Exception) -> None:
    reason = valid_utf8(str(error))
    for item in wanted:
        for step in item.steps:
            collector.finished(Result(variant=item.variant.name, step=step, status=Status.NOT_RUN, reason=reason))
