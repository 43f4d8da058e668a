"""Takes credentials out of logs, messages and published text."""

import os
import re
from collections.abc import Iterable, Mapping
from functools import cache
from urllib.parse import unquote

MASK = "***"
# A shorter value is likely a setting such as `1` or `Release`, and masking it would garble the text around it.
_SHORTEST_VALUE = 8
_SHORTEST_CREDENTIAL = 4  # a lower limit, for a forwarded variable whose name marks it as a credential

# Names of environment variables that hold credentials. TOKENIZERS_PARALLELISM and the like don't.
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
    | (?<=://)[^\s/]{1,2000}(?=@)                           # `user:password` in a URL
    | (?i:(?<=authorization:\ )(?:basic|bearer|token)\ \S+)
    """,
    re.VERBOSE | re.ASCII,
)


def secrets_for_log(forwarded_variables: Mapping[str, str]) -> list[str]:
    """List what a step's log must not show: its forwarded variables' values, and logins for package mirrors."""
    secrets = _lines(_mirror_logins(), _SHORTEST_VALUE)
    for name, value in forwarded_variables.items():
        if _CREDENTIAL_NAME.search(name):
            secrets += _lines([value], _SHORTEST_CREDENTIAL)
        else:
            secrets += _lines([value], _SHORTEST_VALUE)
    return _longest_first(secrets)


def secrets_for_record(forwarded_variables: Mapping[str, str]) -> list[str]:
    """Like `secrets_for_log`, but also the parts of each value, since a shell and a compiler take flags apart."""
    secrets = secrets_for_log(forwarded_variables)
    parts = [part for secret in secrets for part in re.split(r"""[\s=,"']+""", secret)]
    return _longest_first([*secrets, *_lines(parts, _SHORTEST_VALUE)])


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
    """Find the logins in the URLs of package mirrors, because installers print the URLs, some with the password."""
    logins = []
    for name, url in os.environ.items():
        if name.startswith(("CROSSWARP_", "PIP_")):
            logins += re.findall(r"://([^/\s]+)@", url)
            logins += re.findall(r"://[^/\s]+/t/([^/\s]+)/", url)  # conda puts its token in the path
    spellings = []
    for login in logins:
        password = login.rpartition(":")[2]
        spellings += [login, unquote(login), password]
    return spellings


def _lines(values: Iterable[str], shortest: int) -> list[str]:
    """Split values into lines, since a tool may print a key of many lines with a prefix before each."""
    lines = []
    for value in values:
        for line in value.splitlines():
            if len(line.strip()) >= shortest:
                lines.append(line.strip())
    return lines


def _longest_first(secrets: list[str]) -> list[str]:
    """Sort the longest first, so that a secret which contains a shorter secret is masked whole."""
    return sorted(secrets, key=len, reverse=True)
