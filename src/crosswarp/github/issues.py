"""Keeps one GitHub issue for each failure cause on a branch: opens, updates, closes and reopens it.

A cause is identified by its *fingerprint*, a hash of the error. An issue's first line is a hidden comment (the
*marker*) that stores its state (the *record*). The issue closes once each recorded failure has a *real pass*: a result
that proves the failure is gone, unlike a pass on an older commit or one that skipped the failing tests.
"""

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
# crosswarp closes issues as `completed`. These reasons mean that a person closed the issue, so it is never reopened.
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
    """An issue that crosswarp opened, with the record from its marker."""

    issue: Issue
    record: IssueRecord


class IssueTracker:
    """Manages crosswarp's issues for one branch."""

    def __init__(self, github: GitHub, root: Path, branch: str) -> None:
        self.github = github
        self.root = root
        self.branch = branch
        self.number_by_fingerprint: dict[str, int] = {}
        """The issue number of each cause that `update` was given."""

    def update(self, reports: Sequence[Report], results: Sequence[Result]) -> Iterator[str]:
        """Update the issues from a run's reports and results. Yield a status line for each issue considered."""
        reports_by_cause = defaultdict(list)
        for report in reports:
            assert report.cause
            reports_by_cause[report.cause.fingerprint].append(report)
        own_issues = list(self._own_issues())

        for fingerprint, same_cause in reports_by_cause.items():
            existing = _issue_for_cause(own_issues, fingerprint)
            if existing:
                issue = existing.issue
                status = self._record_failures(existing, same_cause, results)
            else:
                issue = self._open(fingerprint, same_cause, results)
                status = "opened"
            self.number_by_fingerprint[fingerprint] = issue.number
            yield f"{status} {issue.html_url}"

        for own in own_issues:
            if own.issue.is_open and own.record.fingerprint not in reports_by_cause:
                status = self._record_passes(own, results)
                yield f"{status} {own.issue.html_url}"

    def _own_issues(self) -> Iterator[_OwnIssue]:
        """Yield the issues that crosswarp opened for this branch, open or closed."""
        # Filter by author instead of by label, because GitHub may drop the label.
        # Sort oldest first, so that an issue opened while we are paging doesn't shift the pages.
        query = {"creator": self.github.login, "state": "all", "sort": "created", "direction": "asc"}
        for issue in self.github.pages("/issues", Issue, **query):
            if not self.github.is_us(issue.user) or issue.pull_request is not None:
                continue
            record = IssueRecord.read(issue.first_line)
            if record and record.branch == self.branch:
                yield _OwnIssue(issue, record)

    def _open(self, fingerprint: str, reports: Sequence[Report], results: Sequence[Result]) -> Issue:
        def find_issue() -> Issue | None:
            for own in self._own_issues():
                if own.record.fingerprint == fingerprint:
                    return own.issue
            return None

        record = IssueRecord(fingerprint=fingerprint, branch=self.branch).with_failures(reports, results)
        fields = {"title": issue_title(reports), "body": issue_body(record, reports), "labels": [LABEL]}
        # If the reply is lost, `create` looks for the issue before it posts again.
        issue = self.github.create("/issues", Issue, fields, find_existing=find_issue)
        check_author(self.github, issue)  # under an unexpected login, the next run would not find this issue
        return issue

    def _record_failures(self, own: _OwnIssue, reports: Sequence[Report], results: Sequence[Result]) -> str:
        """Update or reopen an issue whose cause has appeared again. Return a status to print before its URL."""
        issue = own.issue
        head = reports[0].head
        # A slow run of an old commit must not overwrite the results of a newer commit.
        run_is_stale = any(is_older(self.root, head, commit) for commit in own.record.commits)
        if run_is_stale:
            return "has newer results:"
        if not issue.is_open and issue.state_reason in _DISMISSALS:
            return f"left closed as {issue.state_reason.replace('_', ' ')}:"

        passes = real_passes(own.record, results, self.root)
        record = own.record.without_passes(passes).with_failures(reports, results)
        record = replace(record, passed=None)  # forget the commit that closed the issue
        title = issue_title(reports)
        if issue.is_open:
            self._edit(issue, title=title, body=issue_body(record, reports))
            return "updated"

        record = replace(record, relapses=record.relapses + 1)
        # Comment first, then reopen. If the run dies in between, the next run finds the comment by its key, so it
        # reopens the issue without commenting twice.
        comment = f"It fails again, at {text(head)}. {run_link()}"
        put_comment(self.github, issue.number, key=f"relapse {record.relapses}", blocks=[comment])
        self._edit(issue, title=title, body=issue_body(record, reports), state="open", state_reason="reopened")
        return "reopened"

    def _record_passes(self, own: _OwnIssue, results: Sequence[Result]) -> str:
        """Remove the failures that now pass from an issue, and close it if none is left.

        Return a status to print before the issue's URL.
        """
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
        comment = f"{code_list(step_titles(passes))} passed at {record.passed}. {run_link()}"
        # The key stops a rerun from posting twice. It includes the reopen count, so each closing gets its own comment.
        put_comment(self.github, issue.number, key=f"pass {record.relapses}", blocks=[comment])
        self._edit(issue, body=with_new_record(old_body, record), state="closed", state_reason="completed")
        return "closed"

    def _edit(self, issue: Issue, **fields: str) -> None:
        self.github.call("PATCH", f"/issues/{issue.number}", Issue, fields)


def _issue_for_cause(own_issues: Sequence[_OwnIssue], fingerprint: str) -> _OwnIssue | None:
    """Find a cause's issue. If concurrent runs opened duplicates, take the first that is still open."""
    matches = [own for own in own_issues if own.record.fingerprint == fingerprint]
    for own in matches:
        if own.issue.is_open:
            return own
    if matches:
        return matches[0]
    return None
