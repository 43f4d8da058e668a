"""Keeps one issue for each cause on a branch: opens it, updates it, closes it on a real pass, and reopens it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from crosswarp.github.client import GitHub
from crosswarp.github.comments import Post, check_author, put_comment
from crosswarp.github.issue_text import issue_body, issue_title, with_new_record
from crosswarp.github.record import IssueRecord, is_older, real_passes
from crosswarp.github.run_context import run_link
from crosswarp.reports.markup import code_list, text
from crosswarp.reports.wording import step_titles
from crosswarp.results import Result
from crosswarp.triage.model import Report

LABEL = "crosswarp"
# We close an issue as `completed`, so these reasons are a person's decision, which we leave alone.
_DISMISSALS = ("not_planned", "duplicate")


class Issue(Post, frozen=True, kw_only=True):
    """An issue, as the API returns it."""

    number: int
    title: str
    state: str
    state_reason: str | None = None
    pull_request: dict[str, object] | None = None
    """Set for a pull request, which the API lists among the issues."""

    @property
    def is_open(self) -> bool:
        return self.state == "open"


class _OwnIssue(msgspec.Struct, frozen=True):
    """An issue that we opened, with the record from its marker."""

    issue: Issue
    record: IssueRecord


class IssueTracker:
    """Our issues for one branch."""

    def __init__(self, github: GitHub, root: Path, branch: str) -> None:
        self.github = github
        self.root = root
        self.branch = branch
        self.numbers: dict[str, int] = {}
        """For each cause that `update` was given, the number of its issue, by fingerprint."""

    def update(self, reports: Sequence[Report], results: Sequence[Result]) -> Iterator[str]:
        """Bring the issues in line with a run's reports and results. Yield a line for each issue looked at."""
        reports_by_cause = defaultdict(list)
        for report in reports:
            assert report.cause
            reports_by_cause[report.cause.fingerprint].append(report)
        own_issues = list(self._own_issues())

        for fingerprint, same_cause in reports_by_cause.items():
            existing = _issue_for_cause(own_issues, fingerprint)
            if existing:
                issue = existing.issue
                outcome = self._record_failures(existing, same_cause, results)
            else:
                issue = self._open(fingerprint, same_cause, results)
                outcome = "opened"
            self.numbers[fingerprint] = issue.number
            yield f"{outcome} {issue.html_url}"

        for own in own_issues:
            if own.issue.is_open and own.record.fingerprint not in reports_by_cause:
                outcome = self._record_passes(own, results)
                yield f"{outcome} {own.issue.html_url}"

    def _own_issues(self) -> Iterator[_OwnIssue]:
        """Yield the issues that we opened for this branch, open or closed."""
        # By author, because GitHub may drop a label. Oldest first, so that an issue opened meanwhile shifts no page.
        query = {"creator": self.github.login, "state": "all", "sort": "created", "direction": "asc"}
        for issue in self.github.pages("/issues", Issue, **query):
            if not self.github.is_us(issue.user) or issue.pull_request is not None:
                continue
            record = IssueRecord.read(issue.first_line)
            if record and record.branch == self.branch:
                yield _OwnIssue(issue, record)

    def _open(self, fingerprint: str, reports: Sequence[Report], results: Sequence[Result]) -> Issue:
        def find() -> Issue | None:
            for own in self._own_issues():
                if own.record.fingerprint == fingerprint:
                    return own.issue
            return None

        record = IssueRecord(fingerprint=fingerprint, branch=self.branch).with_failures(reports, results)
        fields = {"title": issue_title(reports), "body": issue_body(record, reports), "labels": [LABEL]}
        issue = self.github.create("/issues", Issue, fields, find)
        check_author(self.github, issue)
        return issue

    def _record_failures(self, own: _OwnIssue, reports: Sequence[Report], results: Sequence[Result]) -> str:
        """Update or reopen an issue whose cause has appeared again. Return the words that go before its address."""
        issue = own.issue
        head = reports[0].head
        if any(is_older(self.root, head, commit) for commit in own.record.commits):
            return "has newer results:"
        if not issue.is_open and issue.state_reason in _DISMISSALS:
            return f"left closed as {issue.state_reason.replace('_', ' ')}:"

        passes = real_passes(own.record, results, self.root)
        record = own.record.without_passes(passes).with_failures(reports, results)
        record = replace(record, passed=None)
        title = issue_title(reports)
        if issue.is_open:
            self._edit(issue, title=title, body=issue_body(record, reports))
            return "updated"

        record = replace(record, relapses=record.relapses + 1)
        # The comment goes first. If the run dies between the two, the next one finds it by name and carries on.
        news = f"It fails again, at {text(head)}. {run_link()}"
        put_comment(self.github, issue.number, f"relapse {record.relapses}", [news])
        self._edit(issue, title=title, body=issue_body(record, reports), state="open", state_reason="reopened")
        return "reopened"

    def _record_passes(self, own: _OwnIssue, results: Sequence[Result]) -> str:
        """Strike what has passed from an issue, and close it if that is all. Return the words for its address."""
        issue = own.issue
        passes = real_passes(own.record, results, self.root)
        if not passes:
            return "no pass yet for"

        record = own.record.without_passes(passes)
        old_body = issue.body or ""
        if record.failures:
            self._edit(issue, body=with_new_record(old_body, record))
            return "partly passed:"

        newest_pass = max(passes, key=lambda result: result.time)
        record = replace(record, passed=newest_pass.commit)
        news = f"{code_list(step_titles(passes))} passed at {record.passed}. {run_link()}"
        put_comment(self.github, issue.number, f"pass {record.relapses}", [news])
        self._edit(issue, body=with_new_record(old_body, record), state="closed", state_reason="completed")
        return "closed"

    def _edit(self, issue: Issue, **fields: str) -> None:
        self.github.call("PATCH", f"/issues/{issue.number}", Issue, fields)


def _issue_for_cause(own_issues: Sequence[_OwnIssue], fingerprint: str) -> _OwnIssue | None:
    """Find a cause's issue. If two runs at once have opened two, take the first that is still open."""
    matches = [own for own in own_issues if own.record.fingerprint == fingerprint]
    for own in matches:
        if own.issue.is_open:
            return own
    if matches:
        return matches[0]
    return None
