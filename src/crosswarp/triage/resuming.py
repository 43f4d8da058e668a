"""Decides stored reports again, with results from other machines. This is `triage --resume`, and it runs no step.

For example, a CPU machine finds the culprit, but can't run the GPU check on its revert. The verdict is `inconclusive`,
and the report lists that run as missing. A GPU machine makes the run. With its result, the verdict can become
`revert-verified`.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from crosswarp.git.calls import top_folder
from crosswarp.git.history import CloneHistory
from crosswarp.matrix.model import Matrix
from crosswarp.results import Result, Status
from crosswarp.storage import scratch_folder
from crosswarp.triage.decision import decide
from crosswarp.triage.evidence import Evidence, is_broken
from crosswarp.triage.files import StoredCase
from crosswarp.triage.model import Condition, Report, State, Verdict, report_id
from crosswarp.triage.past import VariantStep, newest_at, without_copies
from crosswarp.triage.releases import recheck_unreleased
from crosswarp.triage.session import TriageOutcome, require_head
from crosswarp.triage.swept import stands_for, with_alike_pairs


def resume(stored_records: Sequence[StoredCase], imported: Sequence[Result], matrix: Matrix) -> TriageOutcome:
    """Decide the stored cases for the current HEAD again. `imported` are the results from other machines."""
    head = require_head(matrix)
    # A result is evidence only if it ran on a known commit, with no uncommitted changes.
    imported = [result for result in imported if result.commit and not result.dirty]

    # A verdict holds only for the HEAD that it was reached on.
    records_for_head = [record for record in stored_records if record.report.head == head]
    new_releases = _find_new_releases(records_for_head, matrix)
    records = []
    all_results: list[Result] = []
    for record in records_for_head:
        decided = _decide_again(_with_new_releases(record, new_releases), imported)
        records.append(decided)
        all_results += decided.results
    at_head = newest_at(head, [*all_results, *imported])

    # The triage of an imported failure may have crashed, or never have run. That must not read as "nothing is broken".
    examined = [VariantStep(record.report.variants[0], record.report.step) for record in records]
    for result in at_head:
        step = VariantStep(result.variant, result.step)
        if any(stands_for(record, result) for record in records):
            continue
        if is_broken(result) and result in imported and step not in examined:
            records.append(_untriaged(result, head))
            examined.append(step)
    return TriageOutcome(records=with_alike_pairs(records, at_head), at_head=at_head, examined=examined)


def _untriaged(failed_result: Result, head: str) -> StoredCase:
    """Report a failure at HEAD that no stored case covers."""
    report = Report(
        id=report_id(failed_result.variant, failed_result.step),
        variants=(failed_result.variant,),
        step=failed_result.step,
        verdict=Verdict.INCONCLUSIVE,
        reason="it is broken at HEAD, and no triage of it is stored; run `crosswarp triage`",
        head=head,
        cause=failed_result.cause,
        repeat=failed_result.repeat,
    )
    return StoredCase(report=report)


def _find_new_releases(records: Sequence[StoredCase], matrix: Matrix) -> dict[str, Condition]:
    """Check the tags again. Map each culprit that may have been released since to its new UNRELEASED condition."""
    culprits = set()
    for record in records:
        case = record.case
        if case and case.trial and case.trial.unreleased.state is not State.FAILS:
            culprits.add(case.suspect)
    if not culprits:
        return {}

    new_conditions = {}
    # The remotes' tags are fetched into a scratch clone, since the user's repository is never written to.
    with scratch_folder() as scratch:
        clone = CloneHistory(top_folder(matrix.root), scratch.resolve() / "repository")
        clone.deepen()
        for culprit in culprits:
            condition = recheck_unreleased(clone, culprit, matrix.release_tags)
            if condition:
                new_conditions[culprit.hash] = condition
    return new_conditions


def _with_new_releases(record: StoredCase, new_releases: dict[str, Condition]) -> StoredCase:
    """Put the new UNRELEASED condition of a record's culprit into the record, if there is one."""
    case = record.case
    if not case or not case.trial or case.suspect.hash not in new_releases:
        return record
    unreleased = new_releases[case.suspect.hash]
    trial = replace(case.trial, unreleased=unreleased)
    return replace(record, case=replace(case, trial=trial))


def _decide_again(record: StoredCase, imported: Sequence[Result]) -> StoredCase:
    """Add the relevant imported results to a record, and decide it again."""
    report = record.report
    case = record.case
    # New results can settle an inconclusive revert, or overturn a verified one. Every other verdict is final.
    can_change = report.verdict in (Verdict.INCONCLUSIVE, Verdict.REVERT_VERIFIED)
    if not case or not report.revert or not can_change:
        return record

    steps_with_result = set()
    for result in record.results:
        if result.status.is_good or result.status is Status.FAILED:
            steps_with_result.add((result.commit, result.variant, result.step))

    # Another machine has a different environment, so its results can't be mixed with local ones for the same step.
    # Use an imported result only if the step has no result yet, or if it is a failure on the revert.
    results = list(record.results)
    for result in imported:
        is_relevant = result.commit in (report.head, report.revert.commit, case.parent)
        fills_a_gap = is_relevant and (result.commit, result.variant, result.step) not in steps_with_result
        fails_on_revert = result.commit == report.revert.commit and result.status is Status.FAILED
        if fills_a_gap or fails_on_revert:
            results.append(result)
    results = without_copies(results)
    return replace(record, report=decide(report, case, Evidence(results)), results=tuple(results))
