"""Decides stored reports again, with results from other machines. This is `triage --resume`, and it runs no step."""

from collections.abc import Sequence

from msgspec.structs import replace

from crosswarp.matrix.model import Matrix
from crosswarp.results import Result, Status
from crosswarp.triage.decision import decide
from crosswarp.triage.evidence import Evidence, is_broken
from crosswarp.triage.files import StoredCase
from crosswarp.triage.model import Report, State, Verdict, report_id
from crosswarp.triage.past import VariantStep, newest_at, without_copies
from crosswarp.triage.releases import recheck_unreleased
from crosswarp.triage.session import TriageOutcome, require_head


def resume(stored: Sequence[StoredCase], imported: Sequence[Result], matrix: Matrix) -> TriageOutcome:
    """Decide again the stored cases that are about today's HEAD."""
    head = require_head(matrix)
    imported = [result for result in imported if result.commit and not result.dirty]

    records = []
    all_results: list[Result] = []
    for record in stored:
        if record.report.head == head:
            decided = _decide_again(_with_new_releases(record, matrix), imported)
            records.append(decided)
            all_results += decided.results
    at_head = newest_at(head, [*all_results, *imported])

    # The triage of an imported failure may have crashed, or never have run. That must not read as "nothing is broken".
    examined = [VariantStep(record.report.variants[0], record.report.step) for record in records]
    for result in at_head:
        step = VariantStep(result.variant, result.step)
        if is_broken(result) and result in imported and step not in examined:
            records.append(_untriaged(result, head))
            examined.append(step)
    return TriageOutcome(records=records, at_head=at_head, examined=examined)


def _untriaged(failed: Result, head: str) -> StoredCase:
    """Report a failure at HEAD that no stored case covers."""
    report = Report(
        id=report_id(failed.variant, failed.step),
        variants=(failed.variant,),
        step=failed.step,
        verdict=Verdict.INCONCLUSIVE,
        reason="it is broken at HEAD, and no triage of it is stored; run `crosswarp triage`",
        head=head,
        cause=failed.cause,
        repeat=failed.repeat,
    )
    return StoredCase(report=report)


def _with_new_releases(record: StoredCase, matrix: Matrix) -> StoredCase:
    """Update a stored case for a release that has been tagged since."""
    case = record.case
    if not case or not case.trial or case.trial.unreleased.state is State.FAILS:
        return record
    unreleased = recheck_unreleased(matrix.root, case.suspect.hash, matrix.release_tags)
    if not unreleased:
        return record
    trial = replace(case.trial, unreleased=unreleased)
    return replace(record, case=replace(case, trial=trial))


def _decide_again(record: StoredCase, imported: Sequence[Result]) -> StoredCase:
    """Add the imported results that bear on a revert whose verdict they could change, and decide it again."""
    report = record.report
    case = record.case
    if not case or not report.revert or report.verdict not in (Verdict.INCONCLUSIVE, Verdict.REVERT_VERIFIED):
        return record

    answered = set()
    for result in record.results:
        if result.status.is_good or result.status is Status.FAILED:
            answered.add((result.commit, result.variant, result.step))

    # Each machine has an environment of its own, so another's results only fill gaps, or speak against the revert.
    results = list(record.results)
    for result in imported:
        is_relevant = result.commit in (report.head, report.revert.commit, case.parent)
        fills_a_gap = is_relevant and (result.commit, result.variant, result.step) not in answered
        fails_on_revert = result.commit == report.revert.commit and result.status is Status.FAILED
        if fills_a_gap or fails_on_revert:
            results.append(result)
    results = without_copies(results)
    return replace(record, report=decide(report, case, Evidence(results)), results=tuple(results))
