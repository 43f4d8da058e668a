"""Decides stored reports again, with results from other machines. It runs nothing."""

from collections.abc import Sequence

from msgspec.structs import replace

from crosswarp.matrix.model import Matrix
from crosswarp.results import Result, Status
from crosswarp.triage.decision import decide
from crosswarp.triage.evidence import Evidence, is_broken
from crosswarp.triage.files import StoredCase, report_id
from crosswarp.triage.model import Report, State, Verdict
from crosswarp.triage.past import identity, newest_at
from crosswarp.triage.releases import tagged_since
from crosswarp.triage.session import Findings, head_of


def resume(records: Sequence[StoredCase], imported: Sequence[Result], matrix: Matrix) -> Findings:
    head = head_of(matrix)
    clean = [result for result in imported if result.commit and not result.dirty]
    decided = [_with_results(_with_tags(record, matrix), clean) for record in records if record.report.head == head]
    known = [*(result for record in decided for result in record.results), *clean]
    at_head = newest_at(head, known)
    # Its triage may have crashed, or never have looked. That must not read as nothing being broken.
    covered = {(record.report.variants[0], record.report.step) for record in decided}
    failures = (result for result in at_head if is_broken(result) and result in clean)
    decided += [_unexamined(result, head) for result in failures if (result.variant, result.step) not in covered]
    return Findings(decided, at_head, [(r.report.variants[0], r.report.step) for r in decided])


def _unexamined(result: Result, head: str) -> StoredCase:
    report = Report(
        id=report_id(result.variant, result.step),
        variants=(result.variant,),
        step=result.step,
        verdict=Verdict.INCONCLUSIVE,
        reason="it is broken at HEAD, and no triage of it is stored; run `crosswarp triage`",
        head=head,
        cause=result.cause,
        repeat=result.repeat,
    )
    return StoredCase(report=report)


def _with_tags(record: StoredCase, matrix: Matrix) -> StoredCase:
    """Take account of a release that the stored case doesn't know of."""
    case = record.case
    if not case or not case.trial or case.trial.unreleased.state is State.FAILS:
        return record
    condition = tagged_since(matrix.root, case.suspect.hash, matrix.release_tags)
    if not condition:
        return record
    return replace(record, case=replace(case, trial=replace(case.trial, unreleased=condition)))


def _with_results(record: StoredCase, imported: Sequence[Result]) -> StoredCase:
    report = record.report
    if not record.case or not report.revert or report.verdict not in (Verdict.INCONCLUSIVE, Verdict.REVERT_VERIFIED):
        return record
    # Each machine has an environment of its own, so another's results only fill gaps, or speak against the revert.
    answered = {(r.commit, r.variant, r.step) for r in record.results if r.status.is_good or r.status is Status.FAILED}
    commits = (report.head, report.revert.commit, *record.case.suspect.parents[:1])
    new = [
        result
        for result in imported
        if (result.commit in commits and (result.commit, result.variant, result.step) not in answered)
        or (result.commit == report.revert.commit and result.status is Status.FAILED)
    ]
    results = tuple({identity(result): result for result in (*record.results, *new)}.values())
    return replace(record, report=decide(report, record.case, Evidence(results)), results=results)
