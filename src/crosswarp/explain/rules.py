"""The tables in rules.toml and meanings.toml."""

import re
from enum import StrEnum
from functools import cache, cached_property
from importlib.resources import files

import msgspec

from crosswarp.explain.cause import CauseKind


class Role(StrEnum):
    CAUSE = "cause"
    SYMPTOM = "symptom"
    ENDING = "ending"
    SUCCESS = "success"
    NOISE = "noise"


class LogLayout(StrEnum):
    LINE = "line"
    COMPILER = "compiler"
    LINKER = "linker"
    CMAKE = "cmake"
    TRACEBACK = "traceback"
    PYTEST = "pytest"


class LogRule(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    name: str
    role: Role
    needles: tuple[str, ...]
    pattern: str
    kind: CauseKind = CauseKind.UNKNOWN
    layout: LogLayout = LogLayout.LINE
    after: str | None = None
    hint: str | None = None

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(self.pattern)


class Meaning(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    patterns: tuple[str, ...]
    kind: CauseKind | None = None
    hint: str | None = None


class Hint(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    meanings: tuple[str, ...]
    subject: str
    text: str


class _Rules(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    rule: tuple[LogRule, ...]


class Diagnoses(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    meaning: tuple[Meaning, ...]
    hint: tuple[Hint, ...]

    def of(self, message: str) -> tuple[Meaning, str] | None:
        """What a message means, and the name that it is about."""
        for meaning in self.meaning:
            for pattern in meaning.patterns:
                if match := re.search(pattern, message):
                    return meaning, match.groupdict().get("subject") or ""
        return None

    def hint_for(self, meaning: Meaning, subject: str) -> str | None:
        fitting = (hint.text for hint in self.hint if meaning.name in hint.meanings and re.match(hint.subject, subject))
        return next(fitting, meaning.hint)


@cache
def rules() -> tuple[LogRule, ...]:
    return msgspec.toml.decode(files(__package__).joinpath("rules.toml").read_bytes(), type=_Rules).rule


@cache
def meanings() -> Diagnoses:
    return msgspec.toml.decode(files(__package__).joinpath("meanings.toml").read_bytes(), type=Diagnoses)
