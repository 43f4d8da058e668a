"""Chooses which of a sweep's broken pairs to triage.

One mistake often breaks dozens of pairs, on several toolkits. So one pair stands for each cause, and its report names
the others.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from crosswarp.matrix.model import Matrix, Variant
from crosswarp.matrix.pairs import find_pair_variant, is_pair
from crosswarp.pipeline.sweep.outcomes import pair_outcomes
from crosswarp.pipeline.sweep.plan import obstacle_anywhere
from crosswarp.results import Result
from crosswarp.triage.evidence import is_broken
from crosswarp.triage.files import StoredCase
from crosswarp.triage.past import by_step, last_failure


def pairs_to_triage(matrix: Matrix, results: Sequence[Result]) -> list[Variant]:
    """Pick a pair for each cause that broke pairs when they last ran, unless it broke a variant too."""
    results = sorted(results, key=lambda result: result.time)
    listed = {variant.name for variant in matrix.variants}
    covered_causes = set()
    for (variant_name, _), its_results in by_step(results).items():
        failure = last_failure(its_results)
        if failure and variant_name in listed:
            covered_causes.add(_cause_of(failure))

    failures = [outcome.result for outcome in pair_outcomes(results) if is_broken(outcome.result)]
    # The newest failure is the likeliest to be there still. A canary's is taken last, since it blocks nothing.
    failures.sort(key=lambda failure: (failure.canary, -failure.time))
    variants = []
    for failure in failures:
        if _cause_of(failure) in covered_causes:
            continue
        variant = find_pair_variant(matrix, failure.variant)
        if variant and variant.build and not obstacle_anywhere(matrix, variant):
            covered_causes.add(_cause_of(failure))
            variants.append(variant)
    return variants


def with_alike_pairs(records: Sequence[StoredCase], at_head: Sequence[Result]) -> list[StoredCase]:
    """Name in each report the pairs that fail at HEAD with its cause, and that have no record of their own."""
    with_record = {record.report.variants[0] for record in records}
    others = [result for result in at_head if is_pair(result.variant) and result.variant not in with_record]
    completed = []
    for record in records:
        alike = {result.variant for result in others if stands_for(record, result)}
        alike.update(record.report.alike)  # `--resume` may not be given the results that triage had
        completed.append(replace(record, report=replace(record.report, alike=tuple(sorted(alike)))))
    return completed


def stands_for(record: StoredCase, result: Result) -> bool:
    """Tell whether a result is a pair's failure with the cause that a record is about."""
    report = record.report
    if not report.cause or not is_pair(result.variant) or not is_broken(result):
        return False
    return _cause_of(result) == (report.step, report.cause.fingerprint)


def _cause_of(failure: Result) -> tuple[str, str | None]:
    if not failure.cause:
        return failure.step, None
    return failure.step, failure.cause.fingerprint
