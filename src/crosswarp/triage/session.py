"""A whole triage: find what is broken at HEAD, and take each failure to a verdict."""

import os
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from crosswarp.errors import UsageError
from crosswarp.git.calls import git, head, resolve
from crosswarp.git.changes import changes_since
from crosswarp.git.history import CloneHistory
from crosswarp.matrix.model import AUDIT, BUILD, Matrix
from crosswarp.pipeline.context import Options
from crosswarp.pipeline.plan import Task
from crosswarp.results import Result, Status
from crosswarp.storage import RESULTS_FOLDER, scratch_folder
from crosswarp.triage.commit_runner import CommitRunner, OutOfTime, Watcher
from crosswarp.triage.evidence import Failure, is_broken, trouble
from crosswarp.triage.files import StoredCase, report_id
from crosswarp.triage.investigation import Investigation
from crosswarp.triage.model import FailingLine, Need, NotRun, Report, Verdict
from crosswarp.triage.past import VariantStep, by_place, is_at, newest_at, past_of, stored_results
from crosswarp.triage.reverting import Reverter, bundle, patch
from crosswarp.triage.source import source_at
from crosswarp.triage.suspects import Suspects


class TriageRequest(msgspec.Struct, frozen=True, kw_only=True):
    tasks: Sequence[Task]
    good: str | None = None
    imported: Sequence[Result] = ()
    """From other machines. What passed there at HEAD is not run again."""
    budget: float | None = None
    options: Options = Options()


class Findings(msgspec.Struct, frozen=True):
    records: list[StoredCase]
    at_head: list[Result]
    """The newest result of each step."""
    examined: list[VariantStep]


def head_of(matrix: Matrix) -> str:
    if not (commit := head(matrix.root)):
        raise UsageError(f"triage searches git history, and {matrix.root} is not in a repository with a commit")
    return commit


def triage(matrix: Matrix, request: TriageRequest, watcher: Watcher | None = None) -> Findings:
    commit = head_of(matrix)
    top = Path(os.fsdecode(git(matrix.root, "rev-parse", "--show-toplevel").rstrip(b"\n"))).resolve()
    with scratch_folder() as scratch:
        clone = CloneHistory(top, scratch.resolve() / "repository")
        clone.deepen()
        options = replace(request.options, results=scratch / "results")
        return _Session(
            CommitRunner(matrix, clone, commit, options, request.budget, watcher or Watcher()), request
        ).run()


class _Session:
    def __init__(self, lab: CommitRunner, request: TriageRequest) -> None:
        self.lab, self.request = lab, request
        self.reverter = Reverter(lab)
        self.line = lab.clone.line(lab.head)
        self.good = self._resolve_good(request.good) if request.good else None
        stored = [*stored_results(lab.matrix.root / RESULTS_FOLDER), *request.imported]
        self.stored = by_place(sorted(stored, key=lambda result: result.time))
        self.places = [(task.variant.name, step) for task in request.tasks for step in task.steps]
        self.culprits: set[str] = set()
        for place in self.places:
            if (failed := self._last_failure(place)) and failed.baseline and lab.clone.has(failed.baseline):
                if failed.commit == lab.head or lab.baseline(*place) in (None, failed.baseline):
                    lab.baselines[place] = failed.baseline
                else:  # the baseline has been moved since, which is how a slowdown is accepted
                    self.stored[place] = [result for result in self.stored[place] if result.baseline != failed.baseline]

    def _resolve_good(self, revision: str) -> str:
        try:
            good = resolve(self.lab.matrix.root, revision)
        except UsageError:  # the scratch clone may have more history
            self.lab.clone.git("update-ref", "--no-deref", "HEAD", self.lab.head)
            good = resolve(self.lab.clone.folder, revision)
        if not self.lab.clone.is_ancestor(good, self.lab.head):
            shallow = "; in a shallow clone, fetch the history between them" * self.lab.clone.is_shallow
            raise UsageError(f"--good {revision} is not an ancestor of HEAD{shallow}")
        return good

    def run(self) -> Findings:
        uncommitted: dict[VariantStep, Result] = {}
        late = False
        try:
            self._survey()
            uncommitted = self._uncommitted()
        except OutOfTime:
            late = True
        records = [record for place in self.places if (record := self._examine(place, uncommitted.get(place), late))]
        at_head = newest_at(self.lab.head, [*self.lab.evidence.results, *self.request.imported])
        return Findings(records, at_head, [place for place in self.places if self._now(place)])

    def _now(self, place: VariantStep) -> Sequence[Result]:
        return self.lab.evidence.of(self.lab.head, *place)

    def _last_failure(self, place: VariantStep) -> Result | None:
        return next(filter(is_broken, self.stored[place][-1:]), None)

    def _survey(self) -> None:
        """Runs HEAD, but for what other machines have just done. A cached pass stands, unless it has failed since."""
        lab = self.lab
        elsewhere = by_place(result for result in self.request.imported if is_at(result, lab.head))
        for place, results in elsewhere.items():
            if results[-1].status.is_good and not self._last_failure(place):
                lab.evidence.add(results[-1])
        places = [place for place in self.places if not self._now(place)]
        if elsewhere:
            places = [
                place for place in places if place in elsewhere or self._last_failure(place) or self._named(place)
            ]
        lab.run(Need(lab.head, *place) for place in places)
        doubted = [place for place in places if self._last_failure(place) and self._now(place)[-1].cached]
        lab.run(Need(lab.head, *place, fresh=True) for place in doubted)

    def _named(self, place: VariantStep) -> bool:
        return any(task.variant.name == place[0] and task.steps.get(place[1]) for task in self.request.tasks)

    def _uncommitted(self) -> dict[VariantStep, Result]:
        """The steps that pass at HEAD, and fail in the working tree."""
        steps: dict[str, set[str]] = {}
        if not self.request.imported and changes_since(self.lab.matrix.root, self.lab.head):
            for variant, step in self.places:
                if any(result.status.is_good for result in self._now((variant, step))):
                    steps.setdefault(variant, set()).add(step)
        results = self.lab.run_working_tree(steps) if steps else []
        return {(r.variant, r.step): r for r in results if r.status is Status.FAILED and r.step in steps[r.variant]}

    def _examine(self, place: VariantStep, uncommitted: Result | None, late: bool) -> StoredCase | None:
        lab, (variant, step) = self.lab, place
        now = self._now(place)
        if now and now[-1].step != step:  # its build's report covers it
            return None
        broken = uncommitted or next(filter(is_broken, reversed(now)), None) or self._last_failure(place)
        if not broken or not broken.cause:
            return self._unexamined(place, now, late)
        report = self._outline(place, broken)
        if uncommitted:
            reason = "HEAD passes, and the working tree fails: the break is in uncommitted changes"
            return StoredCase(report=replace(report, reason=reason, good=lab.head))
        baseline = broken.baseline if broken.cause.rule == "slower" else None
        failure = Failure(variant=variant, step=step, cause=broken.cause, baseline=baseline)
        good = self.good or (baseline if baseline and lab.clone.is_ancestor(baseline, lab.head) else None)
        past = past_of(self.stored[place], lab.clone, self.line, good)
        suspects = Suspects(lab, failure, report.source, report.passing, self.culprits)
        investigation = Investigation(
            self.reverter, self.line, replace(report, good=past.good), failure, past, suspects
        )
        report = investigation.conclude()
        if report.culprit:
            self.culprits.add(report.culprit)
        record = StoredCase(report=report, case=investigation.case, results=tuple(lab.evidence.results))
        if not report.revert:
            return record
        return replace(
            record, patch=patch(lab.clone, report.revert.commit), bundle=bundle(lab.clone, report.revert.commit)
        )

    def _unexamined(self, place: VariantStep, now: Sequence[Result], late: bool) -> StoredCase | None:
        """A step that was asked for and has no result is not known to be fine."""
        if any(result.status.is_good for result in now) or not (self._named(place) or (late and not now)):
            return None
        builds = self._now((place[0], BUILD))
        if place[1] != BUILD and (place[1] == AUDIT or not any(result.status.is_good for result in builds)):
            return None
        reason = f"it can't run here: {trouble(now[-1])}" if now else "the time budget ran out before it ran at HEAD"
        need = Need(self.lab.head, *place)
        return StoredCase(report=replace(self._outline(place, None), reason=reason, missing=(need,)))

    def _outline(self, place: VariantStep, broken: Result | None) -> Report:
        lab, (variant, step) = self.lab, place
        others = {v.name: self._now((v.name, step)) for v in lab.matrix.variants if step in v.step_names}
        others.pop(variant, None)
        for name in [name for name, results in others.items() if not results]:
            others[name] = [result for result in self.stored[name, step][-1:] if is_at(result, lab.head)]
        repeat = ["crosswarp", "run", "-v", variant, "--step", BUILD if step == AUDIT else step]
        return Report(
            id=report_id(variant, step),
            variants=(variant,),
            step=step,
            verdict=Verdict.INCONCLUSIVE,
            reason="",
            head=lab.head,
            cause=broken.cause if broken else None,
            source=self._source(broken) if broken else None,
            passing=tuple(name for name, results in others.items() if results and results[-1].status.is_good),
            not_run=tuple(
                NotRun(name, step, trouble(results[-1]) if results else "it was not asked for")
                for name, results in others.items()
                if not results or results[-1].status is Status.NOT_RUN or results[-1].step != step
            ),
            repeat=shlex.join([*repeat, *lab.options.flags]),
        )

    def _source(self, broken: Result) -> FailingLine | None:
        """Only from git: a log may name any file of this machine, and the report may be published."""
        cause = broken.cause
        if cause and cause.file and cause.line and broken.commit and not broken.dirty:
            with suppress(ValueError):  # a path outside the project
                data = self.lab.clone.read(broken.commit, self.lab.path(cause.file))
                return source_at(cause.file, cause.line, data) if data else None
        return None
