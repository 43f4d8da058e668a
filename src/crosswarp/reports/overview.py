"""One commit's results, arranged as every format of `crosswarp report` shows them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec

from crosswarp.errors import Exit
from crosswarp.matrix.model import BUILD
from crosswarp.matrix.pairs import is_pair
from crosswarp.pipeline.sweep.outcomes import PairOutcome, pair_outcomes
from crosswarp.reports import sweep
from crosswarp.reports.wording import by_cause, is_broken, short_hash, status_counts
from crosswarp.results import Result, Status, exit_code
from crosswarp.words import count


class NotRunGroup(msgspec.Struct, frozen=True):
    """Steps that did not run, all for one reason."""

    reason: str
    is_missed: bool
    """Whether they were required, and so fail the run."""
    results: list[Result]


@dataclass(frozen=True)
class Overview:
    """The results of one commit, with one for each step.

    Failures of a *canary* variant are reported, but don't fail the run. A step is *missed* if it was required and gave
    no verdict.
    """

    commit: str | None
    results: Sequence[Result]
    warnings: Sequence[str] = ()

    @cached_property
    def of_variants(self) -> list[Result]:
        """The results that are not of a sweep's pairs."""
        return [result for result in self.results if not is_pair(result.variant)]

    @cached_property
    def of_pairs(self) -> list[Result]:
        """The results of a sweep's pairs: the builds, and then the audits."""
        results = [result for result in self.results if is_pair(result.variant)]
        return sorted(results, key=lambda result: result.step != BUILD)

    @cached_property
    def sweep(self) -> list[PairOutcome]:
        return sorted(pair_outcomes(self.of_pairs), key=lambda outcome: outcome.pair.position)

    @cached_property
    def steps(self) -> list[str]:
        """The names of the steps, which are the columns of the grid."""
        return list(dict.fromkeys(result.step for result in self.results))

    @cached_property
    def rows(self) -> dict[str, dict[str, Result]]:
        """The results by variant, and then by step. Of a sweep's many pairs, only the broken ones get a row."""
        broken = {result.variant for result in self.of_pairs if is_broken(result)}
        rows: dict[str, dict[str, Result]] = defaultdict(dict)
        for result in self.results:
            if result.variant in broken or not is_pair(result.variant):
                rows[result.variant][result.step] = result
        return dict(rows)

    @cached_property
    def exit(self) -> Exit:
        return exit_code(self.results)

    @property
    def failures(self) -> list[list[Result]]:
        """The failures and errors, grouped by cause. One with no known cause is a group by itself."""
        return by_cause(self.results)

    @property
    def not_run(self) -> list[NotRunGroup]:
        """The steps that did not run, grouped by reason. The groups that fail the run come first."""
        results_by_reason = defaultdict(list)
        for result in self._with_status(Status.NOT_RUN):
            if result.variant in self.rows or result.is_missed:
                results_by_reason[result.reason or "", result.is_missed].append(result)
        groups = []
        for (reason, is_missed), results in results_by_reason.items():
            groups.append(NotRunGroup(reason, is_missed, results))
        return sorted(groups, key=lambda group: not group.is_missed)

    @property
    def undecided(self) -> dict[str, list[Result]]:
        """The benchmarks that gave timings and no verdict, by reason."""
        results_by_reason = defaultdict(list)
        for result in self._with_status(Status.MEASURED):
            results_by_reason[result.reason or "they were not compared"].append(result)
        return dict(results_by_reason)

    @property
    def headline(self) -> str:
        """A short summary of the run, which names its most serious problem."""
        blocking = [result for result in self.results if not result.canary]
        if self.exit is Exit.FAILED:
            failed_variants = {result.variant for result in blocking if result.status is Status.FAILED}
            return f"Failed: {self._share(failed_variants)}"

        without_verdict = [result for result in blocking if result.is_missed or result.status is Status.ERROR]
        if without_verdict:
            return f"Incomplete: no verdict on {count(len(without_verdict), 'step')}"

        if all(result.status is Status.NOT_RUN for result in self.results):
            # `--since` found that the change affects no step.
            if all(result.unaffected for result in self.results):
                return "Nothing needed to run"
            return "Nothing ran"

        measured = self._with_status(Status.MEASURED)
        if measured:
            return f"No blocking failure, and no verdict on the timings of {count(len(measured), 'step')}"
        if self.failures:  # any failure at this point is a canary's
            return "No blocking failure"
        return "All that ran passed"

    @property
    def tally(self) -> str:
        """Sentences that count the steps, such as `Steps: 3 passed, 1 not run. None ran on a GPU.`"""
        on_gpu = [result for result in self.results if result.device and result.status is not Status.NOT_RUN]
        how_many = str(len(on_gpu)) if on_gpu else "None"
        sentences = []
        if self.of_variants or not self.sweep:
            sentences.append(f"Steps: {status_counts(self.of_variants)}. {how_many} ran on a GPU.")
        if self.sweep:
            sentences.append(f"Pairs of the sweep: {sweep.tally(self.sweep)}.")
        return " ".join(sentences)

    @property
    def subject(self) -> str:
        """The commit being reported, such as `0123456789ab, with uncommitted changes`."""
        subject = short_hash(self.commit) if self.commit else "no commit"
        if any(result.dirty for result in self.results):
            subject += ", with uncommitted changes"
        return subject

    def _share(self, names: set[str]) -> str:
        """Count some variants and pairs against all of them, as in `1 of 6 variants, and 12 swept pairs`."""
        pair_count = sum(map(is_pair, names))
        variant_count = len({result.variant for result in self.of_variants})
        parts = []
        if len(names) > pair_count:
            parts.append(f"{len(names) - pair_count} of {count(variant_count, 'variant')}")
        if pair_count:
            parts.append(count(pair_count, "swept pair"))
        return ", and ".join(parts)

    def _with_status(self, status: Status) -> list[Result]:
        return [result for result in self.results if result.status is status]
