"""Reports on disk, with all that a later run needs to decide them again."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from crosswarp.errors import UsageError
from crosswarp.results import FORMAT, Result, refuse_newer
from crosswarp.storage import own_folder, write_json
from crosswarp.triage.decision import Case
from crosswarp.triage.model import Report

_SUFFIXES = (".case", ".json", ".md", ".patch", ".bundle")


class StoredCase(msgspec.Struct, frozen=True, kw_only=True):
    """One variant's part of a report."""

    schema: int = FORMAT
    report: Report
    case: Case | None = None
    results: tuple[Result, ...] = ()
    patch: bytes = b""
    bundle: bytes = b""


def merge(records: Sequence[StoredCase]) -> list[tuple[Report, list[StoredCase]]]:
    """One report for each cause that the variants agree about."""
    groups: dict[object, list[StoredCase]] = {}
    for record in records:
        report = record.report
        cause = report.cause.fingerprint if report.cause else report.reason
        groups.setdefault((report.step, cause, report.culprit, report.verdict), []).append(record)
    return [(_join([record.report for record in group]), group) for group in groups.values()]


def _join(reports: Sequence[Report]) -> Report:
    return replace(
        reports[0],
        variants=tuple(name for report in reports for name in report.variants),
        missing=tuple(dict.fromkeys(need for report in reports for need in report.missing)),
        tried=tuple(dict.fromkeys(commit for report in reports for commit in report.tried)),
    )


class ReportFiles:
    def __init__(self, results: Path) -> None:
        self.results = results
        self.folder = results / "triage"

    def path(self, report: Report, suffix: str) -> Path:
        return self.folder / f"{report.id}{suffix}"

    def load(self) -> list[StoredCase]:
        """The newest for each variant and step."""
        paths = sorted(self.folder.glob("*.case"), key=lambda path: (path.stat().st_mtime, path))
        return list({record.report.id: record for path in paths for record in _read(path)}.values())

    def save(
        self, records: Sequence[StoredCase], examined: Collection[tuple[str, str]], render: Callable[[Report], str]
    ) -> list[Report]:
        """Earlier reports on the `examined` variants and steps go, since they no longer hold."""
        merged = merge(records)
        for report, group in merged:
            own_folder(self.results, "triage")
            write_json(self.path(report, ".case"), group)
            write_json(self.path(report, ".json"), report)
            self.path(report, ".md").write_text(render(report), encoding="utf-8")
            for suffix, data in ((".patch", group[0].patch), (".bundle", group[0].bundle)):
                if report.revert:
                    self.path(report, suffix).write_bytes(data)
                else:
                    self.path(report, suffix).unlink(missing_ok=True)
        for name in {report_id(*place) for place in examined} - {report.id for report, _ in merged}:
            for suffix in _SUFFIXES:
                (self.folder / f"{name}{suffix}").unlink(missing_ok=True)
        return [report for report, _ in merged]


def report_id(variant: str, step: str) -> str:
    return f"{variant}--{step}"


def _read(path: Path) -> list[StoredCase]:
    try:
        records = msgspec.json.decode(path.read_bytes(), type=list[StoredCase])
    except ValueError as error:
        raise UsageError(f"{path} is damaged ({error}); delete it, and run triage again") from None
    for record in records:
        refuse_newer(record.schema, path)
    return records
