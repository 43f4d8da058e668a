"""Takes credentials out of logs, messages and published text."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import cache
from urllib.parse import unquote

MASK = "***"
# A shorter value is likely a setting such as `1` or `Release`, and masking it would garble the text around it.
_SHORTEST_VALUE = 8
_SHORTEST_CREDENTIAL = 4

_CREDENTIAL_NAME = re.compile(
    r"TOKEN(?!IZER)|SECRET|PASSWORD|PASSWD|CREDENTIAL|(API|ACCESS|PRIVATE)_?KEY|_(KEY|PASS|PAT)$", re.IGNORECASE
)
_TOKEN_SHAPES = re.compile(
    r"""
    gh[pousr]_[A-Za-z0-9][\w.-]{19,} | github_pat_\w{20,}   # GitHub
    | \bglpat-[\w-]{20,}                                    # GitLab
    | \bpypi-[\w-]{50,}
    | \bhf_[A-Za-z0-9]{30,}                                 # Hugging Face
    | \b(?:AKIA|ASIA)[A-Z0-9]{16}\b                         # AWS
    | (?<=://)[^\s/@]{1,2000}(?=@)                          # the login in an address
    | (?i:(?<=authorization:\ )(?:basic|bearer|token)\ \S+)
    """,
    re.VERBOSE | re.ASCII,
)


def secrets_for_log(passed_on: Mapping[str, str]) -> list[str]:
    """List what a step's log must not show: the variables that the step was passed, and the mirrors' logins."""
    secrets = _lines(_mirror_logins(), _SHORTEST_VALUE)
    for name, value in passed_on.items():
        if _CREDENTIAL_NAME.search(name):
            secrets += _lines([value], _SHORTEST_CREDENTIAL)
        else:
            secrets += _lines([value], _SHORTEST_VALUE)
    return _longest_first(secrets)


def mask(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, MASK)
    return text


def redact(text: str) -> str:
    """Hide this process's own credentials, and whatever has the shape of a token."""
    return _TOKEN_SHAPES.sub(MASK, mask(text, secret_values()))


@cache
def secret_values() -> list[str]:
    """List the credentials among this process's variables."""
    values = [value for name, value in os.environ.items() if _CREDENTIAL_NAME.search(name)]
    return _longest_first(_lines(values + _mirror_logins(), _SHORTEST_VALUE))


def _mirror_logins() -> list[str]:
    """Find the logins in the mirrors' addresses. Installers print those, and not all of them hide the password."""
    logins = []
    for name, address in os.environ.items():
        if name.startswith(("CROSSWARP_", "PIP_")):
            logins += re.findall(r"://([^/\s]+)@", address)
            logins += re.findall(r"://[^/\s]+/t/([^/\s]+)/", address)  # conda puts its token in the path
    forms = []
    for login in logins:
        password = login.rpartition(":")[2]
        forms += [login, unquote(login), password]
    return forms


def _lines(values: Iterable[str], shortest: int) -> list[str]:
    """Split values into lines, since a tool may print a key of many lines with a prefix before each."""
    lines = []
    for value in values:
        for line in value.splitlines():
            if len(line.strip()) >= shortest:
                lines.append(line.strip())
    return lines


def _longest_first(secrets: list[str]) -> list[str]:
    """Order secrets so that one which holds another is masked whole."""
    return sorted(secrets, key=len, reverse=True)
