"""Reads a response in which GitHub refuses a request: what it says, and whether waiting would help."""

import time
from http import HTTPStatus
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    import requests

_LONGEST_MESSAGE = 500
# If a rate limit gives no wait time, GitHub's documentation asks for a minute, and then exponential backoff.
_FIRST_WAIT_SECONDS = 60
_ADVICE: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "check the token",
    HTTPStatus.FORBIDDEN: "the token needs write access to this, and a fork's pull request gets none",
    HTTPStatus.NOT_FOUND: "check GITHUB_REPOSITORY, and that the token can see it",
}


class _ErrorBody(msgspec.Struct, frozen=True):
    message: str = ""
    errors: list[object] = []
    """The details, each of which is a string or an object."""


def rate_limit_wait(response: "requests.Response", earlier_refusals: int = 0) -> float | None:
    """Give the seconds that a rate limit asks us to wait. None if the refusal is not a rate limit."""
    if response.status_code not in (HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS):
        return None
    retry_after = response.headers.get("retry-after", "")
    if retry_after.isdecimal():
        return int(retry_after)
    reset_time = response.headers.get("x-ratelimit-reset", "")
    if response.headers.get("x-ratelimit-remaining") == "0" and reset_time.isdecimal():
        return max(int(reset_time) - time.time(), 0) + 1  # a second more, since the reset time is rounded
    if response.status_code == HTTPStatus.TOO_MANY_REQUESTS or "rate limit" in response.text.lower():
        return _FIRST_WAIT_SECONDS * 2.0**earlier_refusals
    return None


def describe_refusal(response: "requests.Response") -> str:
    """Give the status and GitHub's message, and what to check where that is known."""
    description = f"GitHub answered {response.status_code} {_message(response)}"
    advice = _ADVICE.get(response.status_code)
    if advice and rate_limit_wait(response) is None:
        description += f"; {advice}"
    return description


def _message(response: "requests.Response") -> str:
    try:
        body = msgspec.json.decode(response.content, type=_ErrorBody)
    except ValueError:  # such as a proxy's HTML page
        return response.reason
    parts = [body.message]
    for detail in body.errors:
        if isinstance(detail, dict) and "message" in detail:
            parts.append(str(detail["message"]))
        else:
            parts.append(str(detail))
    return ": ".join(parts)[:_LONGEST_MESSAGE]
