"""Comments that are written once, and edited from then on.

Each has a name in a marker on its first line, such as `<!-- crosswarp results -->`, by which a later run finds it.
"""

from collections.abc import Iterable

import msgspec

from crosswarp.github.client import GitHub, GitHubError, User
from crosswarp.reports.markup import BODY_BYTES, fit

PULL_REQUEST_COMMENT = "results"
"""The name of our one comment on a pull request."""


class Post(msgspec.Struct, frozen=True, kw_only=True):
    """An issue or a comment, as the API returns it."""

    id: int
    html_url: str
    user: User | None = None
    body: str | None = None

    @property
    def first_line(self) -> str:
        """The only line on which a marker counts, because text that we quote from a log never comes first."""
        body = self.body or ""
        return body.partition("\n")[0].strip()


def check_author(github: GitHub, post: Post) -> None:
    """Fail if a post that we just wrote is not under the account by which we look for our posts."""
    if post.user and not github.is_us(post.user):
        raise GitHubError(
            f"{post.html_url} was written as {post.user.login}, not {github.login}, so the next run would repeat it; "
            f"set CROSSWARP_GITHUB_LOGIN={post.user.login}"
        )


def put_comment(github: GitHub, number: int, name: str, blocks: Iterable[str], *, create: bool = True) -> str | None:
    """Write or edit our comment of this name on an issue or a pull request, and return its address.

    Without `create`, a comment is only edited; if there is none, the result is None.
    """
    path = f"/issues/{number}/comments"
    marker = f"<!-- crosswarp {name} -->"
    body = fit([marker, *blocks], BODY_BYTES)

    def find() -> Post | None:
        for comment in github.pages(path, Post):
            if comment.first_line == marker and github.is_us(comment.user):
                return comment
        return None

    existing = find()
    if existing:
        old_body = existing.body or ""
        if old_body.strip() != body.strip():
            github.call("PATCH", f"/issues/comments/{existing.id}", Post, {"body": body})
        return existing.html_url
    if not create:
        return None
    created = github.create(path, Post, {"body": body}, find)
    check_author(github, created)
    return created.html_url
