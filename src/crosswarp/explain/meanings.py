"""Looks up what an error message means, in meanings.toml.

Compilers word one mistake in different ways. gcc's `'foo' was not declared in this scope` and nvcc's
`identifier "foo" is undefined` both have the meaning `undeclared`, and the subject `foo`.
"""

import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import msgspec

from crosswarp.explain.cause import CauseKind

# Compilers quote names in different ways. All quotes become `'`, the only one that the table's regexes use.
_TO_PLAIN_QUOTES = str.maketrans(dict.fromkeys('"`\u2018\u2019', "'"))


class MessageMeaning(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One category of error, with the regexes for the messages that tools print for it."""

    name: str
    patterns: tuple[str, ...]
    kind: CauseKind | None = None
    """If it is set, this replaces the kind of the rule that found the line."""
    hint: str | None = None


class _SubjectHint(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A more specific hint for some meanings. It applies if the error's subject matches the regex `subject`."""

    meanings: tuple[str, ...]
    subject: str
    text: str


class _MeaningsFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    meaning: tuple[MessageMeaning, ...]
    hint: tuple[_SubjectHint, ...]


class KnownMessage(NamedTuple):
    """A message that matched an entry of meanings.toml."""

    meaning: MessageMeaning
    subject: str
    """The name that the error is about, such as a symbol or a flag. It is empty if the regex captures no subject."""

    @property
    def hint(self) -> str | None:
        """The hint for this subject if there is one, else that of the meaning."""
        for hint in _table().hint:
            if self.meaning.name in hint.meanings and re.match(hint.subject, self.subject):
                return hint.text
        return self.meaning.hint


def with_plain_quotes(message: str) -> str:
    return message.translate(_TO_PLAIN_QUOTES)


def look_up(message: str) -> KnownMessage | None:
    """Find the first meaning with a regex that matches a message."""
    message = with_plain_quotes(message)
    for meaning in _table().meaning:
        for pattern in meaning.patterns:
            match = re.search(pattern, message)
            if match:
                return KnownMessage(meaning, match.groupdict().get("subject") or "")
    return None


@cache
def _table() -> _MeaningsFile:
    text = files(__package__).joinpath("meanings.toml").read_bytes()
    return msgspec.toml.decode(text, type=_MeaningsFile)
