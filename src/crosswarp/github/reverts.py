"""A draft pull request with a verified revert, on a new branch. It is made through the API, so git needs no token."""

import base64
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec

from crosswarp.git.calls import git, git_text
from crosswarp.github.client import GitHub, GitHubError
from crosswarp.reports import triage
from crosswarp.reports.markup import BODY_BYTES, defuse, fit, plain
from crosswarp.triage.model import Report

_SUBMODULE, _ABSENT = "160000", "000000"


class _Object(msgspec.Struct, frozen=True):
    sha: str


class _Commit(msgspec.Struct, frozen=True):
    tree: _Object
    parents: list[_Object]


class _Reference(msgspec.Struct, frozen=True):
    object: _Object


class _Pull(msgspec.Struct, frozen=True):
    html_url: str


def open_revert(github: GitHub, report: Report, root: Path, bundle: Path, base: str, issue: int | None) -> str:
    """Says what it did. A pull request for this culprit, open or closed, is never followed by another."""
    assert report.culprit
    branch = f"crosswarp/revert-{report.culprit[:12]}"

    def find() -> _Pull | None:
        owner = github.repository.partition("/")[0]
        return next(github.pages("/pulls", _Pull, state="all", head=f"{owner}:{branch}"), None)

    if pull := find():
        return f"the revert is already proposed in {pull.html_url}"
    # Not the culprit's own subject: in a merged title or message, its "fixes #1" would close that issue again.
    title = plain(f"Revert {report.culprit[:12]}, which broke {report.step} on {', '.join(report.variants)}", 120)
    with tempfile.TemporaryDirectory() as folder:
        clone = Path(folder)
        git(root, "clone", "-q", "--bare", "--shared", git_text(root, "rev-parse", "--show-toplevel"), folder)
        git(clone, "--git-dir=.", "bundle", "unbundle", str(bundle.absolute()))
        tree = _upload_tree(github, clone, report)
    _make_branch(github, branch, tree, report.head, f"{title}\n\nThis reverts commit {report.culprit}.\n")
    blocks = [f"The failure is tracked in #{issue}." if issue else "", *map(defuse, triage.blocks(report))]
    fields = {"title": title, "head": branch, "base": base, "body": fit(blocks, BODY_BYTES), "draft": True}
    return f"opened the draft {github.create('/pulls', _Pull, fields, find).html_url}"


def _upload_tree(github: GitHub, clone: Path, report: Report) -> str:
    assert report.revert
    before, after = (
        git_text(clone, "--git-dir=.", "rev-parse", "--verify", "--end-of-options", f"{commit}^{{tree}}")
        for commit in (report.head, report.revert.commit)
    )
    entries = list(_entries(github, clone, before, after))
    if github.call("POST", "/git/trees", _Object, {"base_tree": before, "tree": entries}).sha != after:
        raise GitHubError("the tree that GitHub made is not the one that was tested; apply the stored patch by hand")
    return after


def _entries(github: GitHub, clone: Path, before: str, after: str) -> Iterator[dict[str, str | None]]:
    changes = git(clone, "--git-dir=.", "diff-tree", "-r", "-z", "--no-renames", before, after)
    words = changes.decode(errors="replace").split("\0")[:-1]
    for change, path in zip(words[::2], words[1::2], strict=True):
        old_mode, new_mode, _, sha, _ = change.removeprefix(":").split()
        if new_mode not in (_ABSENT, _SUBMODULE):
            content = base64.b64encode(git(clone, "--git-dir=.", "cat-file", "blob", sha)).decode()
            github.call("POST", "/git/blobs", _Object, {"content": content, "encoding": "base64"})
        mode = old_mode if new_mode == _ABSENT else new_mode
        kind = "commit" if mode == _SUBMODULE else "blob"
        yield {"path": path, "mode": mode, "type": kind, "sha": None if new_mode == _ABSENT else sha}


def _make_branch(github: GitHub, branch: str, tree: str, parent: str, message: str) -> None:
    def find() -> _Reference | None:
        try:
            return github.call("GET", f"/git/ref/heads/{branch}", _Reference)
        except GitHubError as error:
            if error.status != 404:
                raise
        return None

    if existing := find():  # a run may have ended between the branch and its pull request
        tip = github.call("GET", f"/git/commits/{existing.object.sha}", _Commit)
        if tip != _Commit(_Object(tree), [_Object(parent)]):
            raise GitHubError(f"the branch {branch} holds something else, and is never pushed to; delete it")
        return
    commit = github.call("POST", "/git/commits", _Object, {"message": message, "tree": tree, "parents": [parent]})
    github.create("/git/refs", _Reference, {"ref": f"refs/heads/{branch}", "sha": commit.sha}, find)
