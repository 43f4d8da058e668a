"""One issue for each cause on a branch: opened, updated, closed on a real pass, and reopened on a relapse."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from crosswarp.github.client import GitHub
from crosswarp.github.comments import Post, check_author, put_comment
from crosswarp.github.place import run_link
from crosswarp.github.record import IssueRecord, RecordedFailure, is_older, real_passes
from crosswarp.reports import triage
from crosswarp.reports.markup import BODY_BYTES, clean, code, fit, names, plain, text
from crosswarp.results import Result
from crosswarp.triage.lost_tests import failing_tests
from crosswarp.triage.model import Report

LABEL = "crosswarp"
_MOST_TESTS = 5
_LONGEST_TEST = 300
_HEAD_ROOM = 2000
"""Kept free, for the two lines that change while the rest of a body stays."""


class Issue(Post, frozen=True, kw_only=True):
    number: int
    title: str
    state: str
    state_reason: str | None = None
    pull_request: dict[str, object] | None = None


class Issues:
    def __init__(self, github: GitHub, root: Path, branch: str) -> None:
        self.github = github
        self.root = root
        self.branch = branch
        self.numbers: dict[str, int] = {}
        """By fingerprint, the issues of the reports that were filed."""

    def update(self, reports: Sequence[Report], results: Sequence[Result]) -> Iterator[str]:
        """Yields a line for each issue that it touches."""
        by_cause = defaultdict(list)
        for report in reports:
            assert report.cause
            by_cause[report.cause.fingerprint].append(report)
        known = list(self._ours())
        for fingerprint, group in by_cause.items():
            same = [pair for pair in known if pair[1].fingerprint == fingerprint]
            if same:
                issue, record = min(same, key=lambda pair: pair[0].state != "open")
                verb = self._refresh(issue, record, group, results)
            else:
                issue, verb = (
                    self._open(IssueRecord(fingerprint=fingerprint, branch=self.branch), group, results),
                    "opened",
                )
            self.numbers[fingerprint] = issue.number
            yield f"{verb} {issue.html_url}"
        for issue, record in known:
            if issue.state == "open" and record.fingerprint not in by_cause:
                yield f"{self._settle(issue, record, results)} {issue.html_url}"

    def _ours(self) -> Iterator[tuple[Issue, IssueRecord]]:
        """Oldest first, so that an issue opened meanwhile shifts no page. Not by label: GitHub may drop labels."""
        query = {"creator": self.github.login, "state": "all", "sort": "created", "direction": "asc"}
        for issue in self.github.pages("/issues", Issue, **query):
            if self.github.is_us(issue.user) and issue.pull_request is None:
                record = IssueRecord.read(issue.first_line)
                if record and record.branch == self.branch:
                    yield issue, record

    def _open(self, record: IssueRecord, reports: Sequence[Report], results: Sequence[Result]) -> Issue:
        def find() -> Issue | None:
            return next((issue for issue, other in self._ours() if other.fingerprint == record.fingerprint), None)

        fields = {**_fields(_with(record, reports, results), reports), "labels": [LABEL]}
        issue = self.github.create("/issues", Issue, fields, find)
        check_author(self.github, issue)
        return issue

    def _refresh(self, issue: Issue, record: IssueRecord, reports: Sequence[Report], results: Sequence[Result]) -> str:
        head = reports[0].head
        seen = {failure.commit for failure in record.failures} | ({record.passed} if record.passed else set())
        if any(is_older(self.root, head, commit) for commit in seen):
            return "has newer results:"
        closed = issue.state != "open"
        if closed and issue.state_reason in ("not_planned", "duplicate"):
            return f"left closed as {issue.state_reason.replace('_', ' ')}:"
        record = record.without({(r.variant, r.step) for r in real_passes(record, results, self.root)})
        record = replace(_with(record, reports, results), passed=None, relapses=record.relapses + closed)
        fields = _fields(record, reports)
        if closed:
            news = f"It fails again, at {text(head)}. {run_link()}"
            put_comment(self.github, issue.number, f"relapse {record.relapses}", [news])
            fields |= {"state": "open", "state_reason": "reopened"}
        self._edit(issue, fields)
        return "reopened" if closed else "updated"

    def _settle(self, issue: Issue, record: IssueRecord, results: Sequence[Result]) -> str:
        if not (passes := real_passes(record, results, self.root)):
            return "no pass yet for"
        record = record.without({(result.variant, result.step) for result in passes})
        fields = {}
        if not record.failures:
            record = replace(record, passed=max(passes, key=lambda result: result.time).commit)
            news = f"{names([f'{r.variant} {r.step}' for r in passes])} passed at {record.passed}. {run_link()}"
            put_comment(self.github, issue.number, f"pass {record.relapses}", [news])
            fields = {"state": "closed", "state_reason": "completed"}
        rest = (issue.body or "").replace("\r\n", "\n").split("\n\n", 2)[2:]
        self._edit(issue, {**fields, "body": "\n\n".join([record.marker, _status(record), *rest])})
        return "partly passed:" if record.failures else "closed"

    def _edit(self, issue: Issue, fields: dict[str, str]) -> None:
        self.github.call("PATCH", f"/issues/{issue.number}", Issue, fields)


def _with(record: IssueRecord, reports: Sequence[Report], results: Sequence[Result]) -> IssueRecord:
    record = record.without({(variant, report.step) for report in reports for variant in report.variants})
    slower = any(report.cause and report.cause.rule == "slower" for report in reports)
    new = []
    for report in reports:
        tests = _shared_failing_tests(report, results)
        new.append(RecordedFailure(report.step, report.variants, report.head, time.time(), slower, tests))
    return replace(record, failures=(*record.failures, *new))


def _shared_failing_tests(report: Report, results: Sequence[Result]) -> tuple[str, ...]:
    """Pick a few tests that fail on all of a report's variants, for the marker."""
    own = [result for result in results if result.step == report.step and result.variant in report.variants]
    shared = set(failing_tests(own))
    for result in own:
        shared &= set(failing_tests([result]))
    # The marker is encoded, so a secret in a test's name would get past the redaction of the text.
    safe = [name for name in sorted(shared) if clean(name) == name and len(name) <= _LONGEST_TEST]
    return tuple(safe[:_MOST_TESTS])


def _fields(record: IssueRecord, reports: Sequence[Report]) -> dict[str, str]:
    variants = list(dict.fromkeys(variant for report in reports for variant in report.variants))
    where = ", ".join(variants) if len(variants) <= 3 else f"{len(variants)} variants"
    assert reports[0].cause
    title = plain(f"{reports[0].step} fails on {where}: {reports[0].cause.message}", 160)
    blocks = [record.marker, _status(record), run_link()]
    blocks += [block for report in reports for block in triage.blocks(report)]
    blocks += dict.fromkeys(block for report in reports for block in triage.patch_blocks(report))
    return {"title": title, "body": fit(blocks, BODY_BYTES - _HEAD_ROOM)}


def _status(record: IssueRecord) -> str:
    if not record.failures:
        return f"**Passed** on {code(record.branch)} at {record.passed}. Below is the last failure."
    steps = [f"{variant} {failure.step}" for failure in record.failures for variant in failure.variants]
    return f"This closes by itself once these pass on {code(record.branch)}: {names(steps, 12)}."
