"""Comments that are written once, and edited from then on."""

from collections.abc import Iterable

import msgspec

from crosswarp.github.client import GitHub, GitHubError, User
from crosswarp.reports.markup import BODY_BYTES, fit

PULL_COMMENT = "results"
"""The name of our one comment on a pull request."""


class Post(msgspec.Struct, frozen=True, kw_only=True):
    """An issue or a comment."""

    id: int
    html_url: str
    user: User | None = None
    body: str | None = None

    @property
    def first_line(self) -> str:
        """The only place where a marker counts: quoted text can never come first."""
        return (self.body or "").partition("\n")[0].strip()


def check_author(github: GitHub, post: Post) -> None:
    if post.user and not github.is_us(post.user):
        raise GitHubError(
            f"{post.html_url} was written as {post.user.login}, not {github.login}, so the next run would repeat it; "
            f"set CROSSWARP_GITHUB_LOGIN={post.user.login}"
        )


def put_comment(github: GitHub, number: int, name: str, blocks: Iterable[str], *, create: bool = True) -> str | None:
    """Makes our comment called `name`, on an issue or a pull request, say this. Returns its address."""
    path = f"/issues/{number}/comments"
    marker = f"<!-- crosswarp {name} -->"
    body = fit([marker, *blocks], BODY_BYTES)

    def find() -> Post | None:
        return next((c for c in github.pages(path, Post) if c.first_line == marker and github.is_us(c.user)), None)

    if comment := find():
        if (comment.body or "").strip() != body.strip():
            github.call("PATCH", f"/issues/comments/{comment.id}", Post, {"body": body})
    elif create:
        comment = github.create(path, Post, {"body": body}, find)
        check_author(github, comment)
    return comment.html_url if comment else None
