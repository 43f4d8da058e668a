"""What `triage --publish` and `--revert-pr` do with a run's reports."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from crosswarp.github import place
from crosswarp.github.client import GitHub, GitHubError
from crosswarp.github.comments import PULL_COMMENT, put_comment
from crosswarp.github.issues import Issues
from crosswarp.github.reverts import open_revert
from crosswarp.reports import triage
from crosswarp.results import Result, Status
from crosswarp.triage.model import Report, Verdict


def publish(
    github: GitHub,
    reports: Sequence[Report],
    results: Sequence[Result],
    *,
    root: Path,
    bundle: Callable[[Report], Path],
    issues: bool = True,
    revert_pr: bool = False,
) -> Iterator[str]:
    """Yields a line for each thing done. `results` are those at HEAD: their passes close issues."""
    if number := place.pull_request():
        if issues:
            yield from _comment(github, number, reports)
        if revert_pr:
            yield "no revert is proposed from a pull request"
        return
    branch = place.branch(root) or _default_branch(github, root)
    tracker = Issues(github, root, branch)
    if issues:
        yield from tracker.update([report for report in reports if _is_news(report, results)], results)
    verified = {report.culprit: report for report in reports if report.verdict is Verdict.REVERT_VERIFIED}
    for report in verified.values() if revert_pr else ():
        issue = tracker.numbers.get(report.cause.fingerprint) if report.cause else None
        yield open_revert(github, report, root, bundle(report), branch, issue)


def _default_branch(github: GitHub, root: Path) -> str:
    """Take a detached HEAD for the default branch, if it is on it: a pass elsewhere must not close its issues."""
    name = github.default_branch
    if not place.is_on(root, name):
        raise GitHubError(f"HEAD is detached, and is not on {name}; check out its branch, or set GITHUB_REF_NAME")
    return name


def _is_news(report: Report, results: Sequence[Result]) -> bool:
    """Not a step that never ran, one that passes again, or one that failed only with uncommitted changes."""
    if not report.cause or report.verdict is Verdict.ALREADY_FIXED:
        return False
    own = [result for result in results if result.step == report.step and result.variant in report.variants]
    failed = [result for result in own if result.status in (Status.FAILED, Status.ERROR)]
    return not failed or not all(result.dirty for result in failed)


def _comment(github: GitHub, number: int, reports: Sequence[Report]) -> Iterator[str]:
    blocks = [block for report in reports for block in triage.blocks(report)]
    blocks += [block for report in reports for block in triage.patch_blocks(report)]
    blocks = blocks or ["Triage found no failure in the steps that ran."]
    if address := put_comment(github, number, PULL_COMMENT, [*blocks, place.run_link()], create=bool(reports)):
        yield f"commented at {address}"
