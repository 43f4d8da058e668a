"""Stores reports in .crosswarp/triage, with all that a later `--resume` needs to decide them again.

A *record* is a `StoredCase`, and covers one step of one variant. Records with the same cause share one report.
If the builds of cuda-12.4 and cuda-13.0 fail alike, their files are named after the first:

    cuda-12.4--build.json, .md         the shared report
    cuda-12.4--build.case              both records, with their results
    cuda-12.4--build.patch, .bundle    the trial revert, if it applies
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from crosswarp.errors import UsageError
from crosswarp.results import FORMAT, Result, refuse_newer
from crosswarp.storage import own_folder, write_json
from crosswarp.triage.case import Case
from crosswarp.triage.model import Need, Report, report_id
from crosswarp.triage.past import VariantStep

_FOLDER = "triage"
_SUFFIXES = (".case", ".json", ".md", ".patch", ".bundle")


class StoredCase(msgspec.Struct, frozen=True, kw_only=True):
    """The report on one step of one variant, with its evidence. A .case file holds a list of these."""

    schema: int = FORMAT
    report: Report
    case: Case | None = None
    """It is None if the search ended with no suspect."""
    results: tuple[Result, ...] = ()
    """Every result that the triage had when it reached the verdict."""
    patch: bytes = b""
    """The trial revert as a patch. It is empty if there is no revert, and so is `bundle`."""
    bundle: bytes = b""
    """The trial revert as a git bundle."""


class _Group(NamedTuple):
    """The records of the variants that fail with one cause, and the report that they share."""

    report: Report
    records: list[StoredCase]


def merged_reports(records: Sequence[StoredCase]) -> list[Report]:
    """Make one report of the variants that agree on the step, the cause, the culprit and the verdict."""
    return [group.report for group in _group(records)]


def _group(records: Sequence[StoredCase]) -> list[_Group]:
    """Group the records that agree on the step, the cause, the culprit and the verdict."""
    records_by_finding: dict[object, list[StoredCase]] = defaultdict(list)
    for record in records:
        report = record.report
        # A step that could not run has no cause, so its reason is compared.
        cause = report.cause.fingerprint if report.cause else report.reason
        records_by_finding[report.step, cause, report.culprit, report.verdict].append(record)
    return [_Group(_shared_report(group), group) for group in records_by_finding.values()]


def _shared_report(records: Sequence[StoredCase]) -> Report:
    """Take the first record's report, and add what the other variants contribute."""
    variants: list[str] = []
    missing: list[Need] = []
    tried: list[str] = []
    for record in records:
        variants += record.report.variants
        missing += record.report.missing
        tried += record.report.tried
    return replace(
        records[0].report,
        variants=tuple(variants),
        missing=tuple(dict.fromkeys(missing)),  # in order, without duplicates
        tried=tuple(dict.fromkeys(tried)),
    )


class ReportFiles:
    """The reports that are stored in a results folder."""

    def __init__(self, results_folder: Path) -> None:
        self._results_folder = results_folder
        self._folder = results_folder / _FOLDER

    def path(self, report: Report, suffix: str) -> Path:
        return self._folder / f"{report.id}{suffix}"

    def load(self) -> list[StoredCase]:
        """Read the newest record of each variant and step."""
        oldest_first = sorted(self._folder.glob("*.case"), key=lambda path: (path.stat().st_mtime, path))
        newest = {}
        for path in oldest_first:
            for record in _read_records(path):
                newest[record.report.id] = record
        return list(newest.values())

    def save(
        self, records: Sequence[StoredCase], examined: Collection[VariantStep], markdown: Callable[[Report], str]
    ) -> list[Report]:
        """Merge the records into reports, write them, and return them.

        Any other report on the `examined` steps is deleted, since it is out of date.
        """
        reports = []
        for group in _group(records):
            self._write(group, markdown(group.report))
            reports.append(group.report)

        outdated = {report_id(variant, step) for variant, step in examined}
        outdated -= {report.id for report in reports}
        for name in outdated:
            for suffix in _SUFFIXES:
                (self._folder / f"{name}{suffix}").unlink(missing_ok=True)
        return reports

    def _write(self, group: _Group, markdown: str) -> None:
        report = group.report
        own_folder(self._results_folder, _FOLDER)
        write_json(self.path(report, ".case"), group.records)
        write_json(self.path(report, ".json"), report)
        self.path(report, ".md").write_text(markdown, encoding="utf-8")
        if report.revert:
            self.path(report, ".patch").write_bytes(group.records[0].patch)
            self.path(report, ".bundle").write_bytes(group.records[0].bundle)
        else:
            self.path(report, ".patch").unlink(missing_ok=True)
            self.path(report, ".bundle").unlink(missing_ok=True)


def _read_records(path: Path) -> list[StoredCase]:
    try:
        records = msgspec.json.decode(path.read_bytes(), type=list[StoredCase])
    except ValueError as error:
        raise UsageError(f"{path} is damaged ({error}); delete it, and run triage again") from None
    for record in records:
        refuse_newer(record.schema, path)
    return records
