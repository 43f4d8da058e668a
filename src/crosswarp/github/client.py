"""GitHub's REST API for one repository: paging, back-off, and writes that happen once."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self, TypeVar
from urllib.parse import urlencode, urlsplit

import msgspec

from crosswarp.errors import UnavailableError, UsageError
from crosswarp.masking import redact
from crosswarp.words import one_line

if TYPE_CHECKING:
    import requests

T = TypeVar("T")

ATTEMPTS = 5
LONGEST_WAIT = 900
WRITE_PAUSE = 1.0
"""GitHub asks for a second between writes."""
_TIMEOUT = 30
_ACTIONS_LOGIN = "github-actions[bot]"


class GitHubError(UnavailableError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(one_line(redact(message)))
        self.status = status


class _NoAnswer(GitHubError):
    """The request may or may not have taken effect."""


class User(msgspec.Struct, frozen=True):
    login: str


class _Repository(msgspec.Struct, frozen=True):
    default_branch: str


class _Problem(msgspec.Struct, frozen=True):
    message: str = ""
    errors: list[object] = []


class GitHub:
    def __init__(self, api: str, repository: str, token: str) -> None:
        import requests

        self.api = api.rstrip("/")
        self.repository = repository
        self._token = token
        self._next_write = 0.0
        self._session = requests.Session()
        self._session.auth = self._authorize  # as a plain header, it would lose to ~/.netrc
        self._session.headers.update(
            {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28", "User-Agent": "crosswarp"}
        )

    @classmethod
    def from_environment(cls) -> Self:
        """Sends nothing, so call it before long work: a missing setting is then refused at once."""
        token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
        if not re.fullmatch(r"[!-~]+", token):
            raise UsageError("publishing needs a token in GITHUB_TOKEN or GH_TOKEN")
        repository = os.environ.get("GITHUB_REPOSITORY", "")
        if not re.fullmatch(r"[\w-]+/(?!\.\.?$)[\w.-]+", repository, re.ASCII):
            raise UsageError("publishing needs GITHUB_REPOSITORY, as OWNER/NAME")
        api = os.environ.get("GITHUB_API_URL") or "https://api.github.com"
        if not re.match(r"https://\w|http://(127\.0\.0\.1|localhost)(:\d+)?(/|$)", api):
            raise UsageError("GITHUB_API_URL must start with https://, since the token is sent there")
        return cls(api, repository, token)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()

    @cached_property
    def login(self) -> str:
        """The account that the token writes as."""
        if named := os.environ.get("CROSSWARP_GITHUB_LOGIN"):
            return named
        try:
            return _decode(self._retry(lambda: self._send("GET", f"{self.api}/user")), User).login
        except GitHubError as error:
            # An app's token, such as a workflow's, may not ask who it is.
            if error.status == 403:
                return _ACTIONS_LOGIN
            raise

    @cached_property
    def default_branch(self) -> str:
        return self.call("GET", "", _Repository).default_branch

    def is_us(self, user: User | None) -> bool:
        return user is not None and user.login.lower() == self.login.lower()

    def call(self, method: str, path: str, reply: type[T], body: Mapping[str, object] | None = None) -> T:
        """For a request that does no harm if it arrives twice. `path` follows /repos/OWNER/NAME."""
        return _decode(self._retry(lambda: self._send(method, self._url(path), body)), reply)

    def pages(self, path: str, item: type[T], **query: str) -> Iterator[T]:
        url: str | None = f"{self._url(path)}?{urlencode({**query, 'per_page': 100})}"
        while url:
            if urlsplit(url)[:2] != urlsplit(self.api)[:2]:
                raise GitHubError(f"the next page of {path} is not at GITHUB_API_URL, so the token can't go there")
            response = self._retry(partial(self._send, "GET", url))
            yield from _decode(response, list[item])  # type: ignore[valid-type]
            url = response.links.get("next", {}).get("url")

    def create(self, path: str, reply: type[T], body: Mapping[str, object], find: Callable[[], T | None]) -> T:
        """Posts at most once: after a lost reply, `find` says whether the request arrived."""
        tried = False

        def attempt() -> T:
            nonlocal tried
            if tried and (found := find()) is not None:
                return found
            tried = True
            return _decode(self._send("POST", self._url(path), body), reply)

        return self._retry(attempt)

    def _url(self, path: str) -> str:
        return f"{self.api}/repos/{self.repository}{path}"

    def _authorize(self, request: "requests.PreparedRequest") -> "requests.PreparedRequest":
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def _retry(self, action: Callable[[], T]) -> T:
        for attempt in range(1, ATTEMPTS):
            with suppress(_NoAnswer):
                return action()
            time.sleep(2**attempt)
        try:
            return action()
        except _NoAnswer as error:
            raise GitHubError(f"{error}; gave up after {ATTEMPTS} tries") from None

    def _send(self, method: str, url: str, body: Mapping[str, object] | None = None) -> "requests.Response":
        """Waits out rate limits: a request that they refuse has had no effect."""
        import requests

        request = f"{method} {urlsplit(url).path}"
        for attempt in range(ATTEMPTS):
            if method != "GET" and (pause := self._next_write - time.monotonic()) > 0:
                time.sleep(pause)
            try:
                response = self._session.request(method, url, json=body, timeout=_TIMEOUT)
            except requests.RequestException as error:
                raise _NoAnswer(f"{request}: no answer from {self.api} ({type(error).__name__})") from None
            finally:
                if method != "GET":
                    self._next_write = time.monotonic() + WRITE_PAUSE
            if response.ok:
                return response
            refusal = f"{request}: GitHub answered {response.status_code} {_problem(response)}"
            if response.status_code >= 500:
                raise _NoAnswer(refusal)
            if (wait := _limit_wait(response, attempt)) is None:
                raise GitHubError(refusal + _advice(response.status_code), response.status_code)
            if wait > LONGEST_WAIT or attempt == ATTEMPTS - 1:
                break
            time.sleep(wait)
        raise GitHubError(f"{refusal}; try again in {wait:.0f} s")


def _limit_wait(response: "requests.Response", attempt: int) -> float | None:
    """How long a rate limit asks us to wait; None for any other refusal."""
    if response.status_code not in (403, 429):
        return None
    headers = response.headers
    if headers.get("retry-after", "").isdecimal():
        return int(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return max(int(headers["x-ratelimit-reset"]) - time.time(), 0) + 1
    if response.status_code == 429 or "rate limit" in response.text.lower():
        return 60 << attempt
    return None


def _problem(response: "requests.Response") -> str:
    with suppress(ValueError):
        problem = msgspec.json.decode(response.content, type=_Problem)
        details = [item.get("message", item) if isinstance(item, dict) else item for item in problem.errors]
        return ": ".join(map(str, [problem.message, *details]))[:500]
    return response.reason


def _advice(status: int) -> str:
    return {
        401: "; check the token",
        403: "; the token needs write access to this, and a fork's pull request gets none",
        404: "; check GITHUB_REPOSITORY, and that the token can see it",
    }.get(status, "")


def _decode(response: "requests.Response", reply: type[T]) -> T:
    try:
        return msgspec.json.decode(response.content, type=reply)
    except ValueError as error:
        raise GitHubError(f"{urlsplit(response.url).path} did not answer as GitHub's API does ({error})") from None
