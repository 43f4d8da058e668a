"""Posts a GitHub comment on the first run, and edits the same comment on later runs.

Each comment starts with a *marker*: a hidden HTML comment such as `<!-- crosswarp results -->`. The marker holds a key
(here `results`), by which a later run finds the comment.
"""

from collections.abc import Iterable

import msgspec

from crosswarp.github.client import GitHub, GitHubError, User
from crosswarp.reports.markup import BODY_BYTES, fit

PULL_REQUEST_COMMENT = "results"
"""The key of the single comment that crosswarp keeps on a pull request."""


class Post(msgspec.Struct, frozen=True, kw_only=True):
    """An issue or a comment, as the API returns it."""

    id: int
    html_url: str
    user: User | None = None
    body: str | None = None

    @property
    def first_line(self) -> str:
        """The only line that is searched for a marker, because later lines may quote a log that imitates one."""
        body = self.body or ""
        return body.partition("\n")[0].strip()


def check_author(github: GitHub, post: Post) -> None:
    """Fail if a post that crosswarp just created has an author other than `github.login`.

    For an app's token, `github.login` is a guess. Later runs find posts by that login, so with a wrong one they would
    post duplicates.
    """
    if post.user and not github.is_us(post.user):
        raise GitHubError(
            f"{post.html_url} was written as {post.user.login}, not {github.login}, so the next run would repeat it; "
            f"set CROSSWARP_GITHUB_LOGIN={post.user.login}"
        )


def put_comment(github: GitHub, number: int, key: str, blocks: Iterable[str], *, create: bool = True) -> str | None:
    """Create or edit the comment with this key on an issue or a pull request, and return its URL.

    With `create=False`, only edit an existing comment, and return None if there is none.
    """
    path = f"/issues/{number}/comments"
    marker = f"<!-- crosswarp {key} -->"
    body = fit([marker, *blocks], BODY_BYTES)

    def find_comment() -> Post | None:
        for comment in github.pages(path, Post):
            if comment.first_line == marker and github.is_us(comment.user):
                return comment
        return None

    existing = find_comment()
    if existing:
        old_body = existing.body or ""
        if old_body.strip() != body.strip():
            github.call("PATCH", f"/issues/comments/{existing.id}", Post, {"body": body})
        return existing.html_url
    if not create:
        return None
    created = github.create(path, Post, {"body": body}, find_existing=find_comment)
    check_author(github, created)
    return created.html_url
