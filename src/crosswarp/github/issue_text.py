"""The title and the body of an issue.

A body has these parts, separated by blank lines: the marker (a hidden comment that stores the issue's state, see
`record`), a status line that lists the steps that must pass, a link to the CI run, and the triage reports.
"""

from collections.abc import Sequence

from crosswarp.github.record import IssueRecord
from crosswarp.github.run_context import run_link
from crosswarp.reports import triage
from crosswarp.reports.markup import BODY_BYTES, code, code_list, fit, plain
from crosswarp.triage.model import Report

_LONGEST_TITLE = 160
_MOST_VARIANTS_IN_TITLE = 3
_MOST_STEPS_IN_STATUS = 12
# Kept free in a new body, because `with_new_record` may later make the marker and the status line longer.
_SPARE_BYTES = 2000


def issue_title(reports: Sequence[Report]) -> str:
    """Write a title like `build fails on rocm6.4: 'x' was not declared`, for reports that share a cause."""
    variants: list[str] = []
    for report in reports:
        variants += [variant for variant in report.variants if variant not in variants]
    if len(variants) <= _MOST_VARIANTS_IN_TITLE:
        where = ", ".join(variants)
    else:
        where = f"{len(variants)} variants"
    first = reports[0]
    assert first.cause
    return plain(f"{first.step} fails on {where}: {first.cause.message}", _LONGEST_TITLE)


def issue_body(record: IssueRecord, reports: Sequence[Report]) -> str:
    blocks = [record.marker, _status_line(record), run_link()]
    patches = []
    for report in reports:
        blocks += triage.evidence_blocks(report)
        patches += triage.patch_blocks(report)
    # The patches go last, since they are the likeliest not to fit.
    # Reports with the same culprit have the same patch, so remove duplicates.
    blocks += dict.fromkeys(patches)
    return fit(blocks, BODY_BYTES - _SPARE_BYTES)


def with_new_record(body: str, record: IssueRecord) -> str:
    """Replace a body's marker and status line, and keep its reports."""
    blocks = body.replace("\r\n", "\n").split("\n\n")  # GitHub's editor saves with \r\n
    return "\n\n".join([record.marker, _status_line(record), *blocks[2:]])


def _status_line(record: IssueRecord) -> str:
    if not record.failures:
        return f"**Passed** on {code(record.branch)} at {record.passed}. Below is the last failure."
    steps = []
    for failure in record.failures:
        steps += [f"{variant} {failure.step}" for variant in failure.variants]
    return f"This closes by itself once these pass on {code(record.branch)}: {code_list(steps, _MOST_STEPS_IN_STATUS)}."
