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

# The table's patterns have only the plain single quote.
_TO_PLAIN_QUOTES = str.maketrans(dict.fromkeys('"`\u2018\u2019', "'"))


class MessageMeaning(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One sort of mistake, with the ways in which tools word it."""

    name: str
    patterns: tuple[str, ...]
    kind: CauseKind | None = None
    """If it is set, this replaces the kind of the rule that found the line."""
    hint: str | None = None


class _SubjectHint(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A better hint for some meanings, where the name that the error is about matches `subject`."""

    meanings: tuple[str, ...]
    subject: str
    text: str


class _MeaningsFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    meaning: tuple[MessageMeaning, ...]
    hint: tuple[_SubjectHint, ...]


class KnownMessage(NamedTuple):
    """A message that the table knows."""

    meaning: MessageMeaning
    subject: str
    """The name that the error is about, such as a symbol or a flag. It may be empty."""

    @property
    def hint(self) -> str | None:
        """The hint for this subject if there is one, else that of the meaning."""
        for hint in _table().hint:
            if self.meaning.name in hint.meanings and re.match(hint.subject, self.subject):
                return hint.text
        return self.meaning.hint


def look_up(message: str) -> KnownMessage | None:
    """Find the first meaning that has a pattern for a message."""
    message = message.translate(_TO_PLAIN_QUOTES)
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
