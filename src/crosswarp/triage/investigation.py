"""Takes one step of one variant from a failure to a verdict."""

from collections.abc import Sequence

from msgspec.structs import replace

from crosswarp.explain.cause import CauseKind
from crosswarp.matrix.model import BUILD
from crosswarp.results import Result, Status
from crosswarp.triage.bisection import Bisection
from crosswarp.triage.commit_runner import CommitRunner, OutOfTime, find_variant
from crosswarp.triage.decision import Case, decide, unsteady
from crosswarp.triage.drift import DIGEST, IMAGE, differences
from crosswarp.triage.evidence import REPEATS, Failure, Mark, is_broken, obstacle, short, times, trouble
from crosswarp.triage.lost_tests import still_unproven
from crosswarp.triage.model import Need, Report, Verdict
from crosswarp.triage.past import Past
from crosswarp.triage.reverting import Reverter
from crosswarp.triage.suspects import Suspects

MOST_LISTED = 100
MOST_LEADS = 3


class Investigation:
    def __init__(
        self, reverter: Reverter, line: Sequence[str], report: Report, failure: Failure, past: Past, suspects: Suspects
    ) -> None:
        """`report` holds all that is known without a search."""
        self.lab: CommitRunner = reverter.lab
        self.reverter, self.line, self.report, self.failure, self.past = reverter, line, report, failure, past
        self.case: Case | None = None
        now = self._at(self.lab.head)
        self.drift = differences(past.passed, now[-1]) if past.passed and now else ()
        self.bisection = Bisection(self.lab, failure, suspects, line, self._position(past.good), bool(self.drift))

    def conclude(self) -> Report:
        try:
            report = self._at_head() or self._search()
        except OutOfTime:
            report = self._out_of_time()
        report = self._doubt_checkout(report)
        tried = tuple(self.line[at] for at in sorted(self.bisection.results) if self.line[at] != self.lab.head)
        return replace(report, tried=tried, environment=report.environment or self.drift)

    def _doubt_checkout(self, report: Report) -> Report:
        """Withhold a verdict that rests on no commit passing, if the scratch clone itself may be why none does."""
        if report.verdict not in (Verdict.ENVIRONMENT, Verdict.NEVER_WORKED):
            return report
        name = self.lab.checked_out_differently(self.failure.variant, self.failure.step)
        if not name:
            return report
        reason = (
            f"{report.reason}; but a fresh checkout of {name} differs from your copy, which may be why: "
            "see the git filters and attributes that apply to it"
        )
        return replace(report, verdict=Verdict.INCONCLUSIVE, reason=reason)

    def _at(self, commit: str) -> Sequence[Result]:
        return self.lab.evidence.of(commit, self.failure.variant, self.failure.step)

    def _position(self, good: str | None) -> int | None:
        """Of the commit itself, or of the one that its branch left the first-parent line at."""
        if good is None:
            return None
        since = self.lab.clone.text("rev-list", "--first-parent", "--count", self.lab.head, f"^{good}", "--")
        return max(0, len(self.line) - 1 - int(since))

    def _verdict(self, verdict: Verdict, reason: str) -> Report:
        return replace(self.report, verdict=verdict, reason=reason)

    def _repeat(self, commit: str, count: int) -> list[Result]:
        """Runs the step until it has `count` uncached results, or they disagree."""
        while True:
            results = self._at(commit)
            real = [r for r in results if not r.cached and self.failure.is_told_by(r)]
            if len(real) >= count or len(set(map(self.failure.mark, real))) > 1:
                return real
            if stuck := obstacle(results, self.failure):
                return [*real, stuck]
            self.lab.run([Need(commit, self.failure.variant, self.failure.step, fresh=True)])

    def _flake(self) -> Report | None:
        passed = self.lab.evidence.flake(self.failure, self.past.failures)
        return unsteady(self.report, self.failure, passed) if passed else None

    def _at_head(self) -> Report | None:
        """None if HEAD fails steadily, and the code may be why."""
        failure = self.failure
        results = self._repeat(self.lab.head, failure.repeats)
        same = [result for result in results if failure.shows_in(result)]
        if results[-1].status is Status.NOT_RUN:
            need = Need(self.lab.head, failure.variant, failure.step, fresh=True)
            reason = f"it can't be repeated here: {trouble(results[-1])}"
            return replace(self._verdict(Verdict.INCONCLUSIVE, reason), missing=(need,))
        if failure.cause.kind is CauseKind.INFRASTRUCTURE and not (failure.is_memory and len(same) == len(results)):
            since = "; it passes now" if results[-1].status.is_good else ""
            return self._verdict(
                Verdict.INFRASTRUCTURE, f"the machine failed, not the code: {failure.cause.message}{since}"
            )
        if flake := self._flake():
            return flake
        if all(map(failure.is_absent_in, results)):
            return self._fixed(len(results))
        if odd := [result for result in results if result not in same]:
            verdict = Verdict.INFRASTRUCTURE if odd[-1].status is Status.ERROR else Verdict.INCONCLUSIVE
            return self._verdict(verdict, f"the failure doesn't repeat at HEAD, which gave: {trouble(odd[-1])}")
        return None

    def _fixed(self, count: int) -> Report:
        broken = self.past.failures[-1] if self.past.failures else None
        lost = broken and still_unproven(broken, self._at(self.lab.head)[-1])
        if lost:
            return self._verdict(Verdict.INCONCLUSIVE, f"the step passes at HEAD, but may not be fixed: {lost}")
        if not broken or not broken.commit or broken.dirty:
            return self._verdict(Verdict.ALREADY_FIXED, "it failed with uncommitted changes, and passes now")
        if broken.commit != self.lab.head and self.lab.clone.has(broken.commit):
            self._repeat(broken.commit, self.failure.repeats)  # a flaky step would look fixed too
        reason = f"it failed at {short(broken.commit)}, and HEAD passed {times(count)}"
        report = self._flake() or self._verdict(Verdict.ALREADY_FIXED, reason)
        moved = differences(broken, self._at(self.lab.head)[-1])
        # Each machine builds its own image, so another digest alone is no sign that anything was mended.
        unexplained = broken.commit == self.lab.head and all(difference.name in (IMAGE, DIGEST) for difference in moved)
        if unexplained and report.verdict is Verdict.ALREADY_FIXED:
            why = "with the same toolchain and packages, in another copy of the environment, so it may be flaky"
            return replace(self._verdict(Verdict.INCONCLUSIVE, f"{reason}, {why}"), environment=moved)
        return replace(report, good=self.lab.head, environment=moved)

    def _search(self) -> Report:
        bisection = self.bisection
        while True:
            while bisection.step():
                if stop := self._flake() or self._breakdown():
                    return stop
            low, high = bounds = bisection.bounds()
            if low < bisection.start:
                if ending := self._no_pass():
                    return ending
            elif high - low > 1:
                if self.failure.step == BUILD:  # a parallel build may have met another of its errors first
                    self._repeat(self.line[low + 1], REPEATS)
                if bisection.bounds() == bounds:
                    return self._hidden(low, high)
            else:
                report = self._confirm(high)
                # A cached pass that didn't hold up sends the search on.
                if report.culprit or report.verdict is not Verdict.INCONCLUSIVE or bisection.bounds() == bounds:
                    return report
                self.case = None

    def _breakdown(self) -> Report | None:
        for at, result in self.bisection.others().items():
            if result.status is Status.ERROR and result.cause and result.cause.rule != "out-of-memory":
                reason = f"the machine failed twice at {short(self.line[at])}: {trouble(result)}"
                return self._with_range(self._verdict(Verdict.INFRASTRUCTURE, reason))
        return None

    def _no_pass(self) -> Report | None:
        """None if there is more to search."""
        failure, good, lab = self.failure, self.past.good, self.lab
        if good:
            # With nothing changed to explain it, it could as well be a flake.
            results = self._repeat(good, failure.repeats if self.drift else REPEATS)
            if flake := self._flake():
                return flake
            then = lab.own_matrix(good)
            is_new = then and not self.past.passed and not find_variant(then, failure.variant, failure.step)
            if is_new and not any(result.status.is_good or result.status is Status.ERROR for result in results):
                reason = f"it was added to {lab.matrix_name} after {short(good)}, and doesn't pass there either"
                return self._verdict(Verdict.NEVER_WORKED, reason)
            if all(map(is_broken, results)):
                return self._good_fails(good, results[-1])
            if self.bisection.bounds()[0] >= self.bisection.start:
                return None
        if self.bisection.reach_back():
            return self._flake()
        count = len(self.bisection.results)
        if failure.is_memory:
            return self._verdict(Verdict.INFRASTRUCTURE, f"it runs out of memory, and none of {count} commits passes")
        if lab.clone.is_shallow:
            reason = (
                "no commit of this shallow clone passes, and the rest could not be fetched; `git fetch --unshallow`"
            )
            return self._verdict(Verdict.INCONCLUSIVE, reason)
        if good:
            reason = f"nothing after {short(good)} passes, but it gives: {trouble(self._at(good)[-1])}"
            return self._verdict(Verdict.INCONCLUSIVE, reason)
        reason = f"no pass is on record, and none of the {count} commits tried passes, back to the first"
        return self._verdict(Verdict.NEVER_WORKED, reason)

    def _good_fails(self, good: str, result: Result) -> Report:
        failure, name = self.failure, short(good)
        if result.status is Status.ERROR:
            return self._verdict(Verdict.INFRASTRUCTURE, f"the last good commit, {name}, now gives: {trouble(result)}")
        how = "in the same way" if failure.mark(result) is Mark.SAME else f"with another error ({trouble(result)})"
        moved = ", ".join(difference.name for difference in self.drift[:5])
        unseen = "nothing that is recorded has changed" if self.past.passed else "its environment was not recorded"
        reason = f"the last good commit, {name}, now fails too, {how}; {f'changed: {moved}' if moved else unseen}"
        return self._verdict(Verdict.ENVIRONMENT, reason)

    def _hidden(self, low: int, high: int) -> Report:
        first = self.bisection.others()[low + 1]
        reason = (
            f"it first shows at {short(self.line[high])}, but it may be older, or one of two breaks: "
            f"from {short(self.line[low + 1])} to its parent, another error comes first ({trouble(first)})"
        )
        if cure := self._cure(self.line[low + 1 : high + 1]):
            reason += f"; reverting {short(cure)} on HEAD made this step pass once, which makes it the likeliest"
        return self._with_range(self._verdict(Verdict.INCONCLUSIVE, reason))

    def _cure(self, commits: Sequence[str]) -> str | None:
        """A lead, not a culprit: where its parent fails too, conditions 1 and 2 can't hold."""
        weights = dict(zip(commits, self.bisection.suspects.weigh(commits), strict=True))
        for commit in self.lab.clone.describe(*sorted(commits, key=lambda commit: -weights[commit])[:MOST_LEADS]):
            revert = self.reverter.trial(commit).revert
            if revert and all(map(self.failure.is_absent_in, self._repeat(revert.commit, 1))):
                return commit.hash
        return None

    def _with_range(self, report: Report) -> Report:
        low, high = self.bisection.bounds()
        first = low + 1 if low >= self.bisection.start else self.bisection.start + 1 if self.past.good else 0
        left = self.line[min(first, high) : high + 1]
        listed = [*left[: MOST_LISTED // 2], *left[-MOST_LISTED // 2 :]] if len(left) > MOST_LISTED else left
        good = self.line[low] if low >= self.bisection.start else self.past.good
        reason = f"{report.reason}; commits left: {len(left)}, from {short(left[0])} to {short(left[-1])}"
        return replace(report, reason=reason, remaining=self.lab.clone.describe(*listed), good=good)

    def _confirm(self, at: int) -> Report:
        lab = self.lab
        (suspect,) = lab.clone.describe(self.line[at])
        changes_matrix = lab.path(lab.matrix_name) in lab.clone.changed(suspect.parents[0], suspect.hash)
        self.case = Case(failure=self.failure, head=lab.head, suspect=suspect, changes_matrix=changes_matrix)
        while True:
            report = decide(self.report, self.case, lab.evidence)
            if report.culprit and not self.case.trial:
                self.case = replace(self.case, trial=self.reverter.examine(suspect, self.failure))
            elif needs := [need for need in report.missing if self._can_run(need)]:
                lab.run(needs)
            else:
                return report

    def _can_run(self, need: Need) -> bool:
        results = self.lab.evidence.of(need.commit, need.variant, need.step)
        return not obstacle(results, self.failure if need.fresh else None)

    def _out_of_time(self) -> Report:
        if not self.case:
            return self._with_range(self._verdict(Verdict.INCONCLUSIVE, "the time budget ran out"))
        report = decide(self.report, self.case, self.lab.evidence)
        if report.verdict is not Verdict.INCONCLUSIVE:
            return report
        return replace(report, reason=f"the time budget ran out; {report.reason}")
