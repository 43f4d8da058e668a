"""Loads rules.toml, which says which lines of a log report a failure. Its header explains how to write a rule."""

import re
from enum import StrEnum
from functools import cache, cached_property
from importlib.resources import files

import msgspec

from crosswarp.explain.cause import CauseKind


class Role(StrEnum):
    """What a line tells about the failure."""

    CAUSE = "cause"
    """A real error, such as a compiler's. The first one is the answer."""
    SYMPTOM = "symptom"
    """An error that may only follow from another, such as an exception. It is the answer if there is no cause."""
    ENDING = "ending"
    """A tool gave up. It is the answer if there is nothing else."""
    SUCCESS = "success"
    """A tool finished well, so the errors before this line were only probes."""
    NOISE = "noise"
    """It looks like an error, and is not."""


class LogLayout(StrEnum):
    """How a tool spreads one error over several lines. Each has a reader in `layouts`."""

    LINE = "line"
    COMPILER = "compiler"
    LINKER = "linker"
    CMAKE = "cmake"
    TRACEBACK = "traceback"
    PYTEST = "pytest"


class LogRule(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """One sort of line in a log."""

    name: str
    role: Role
    needles: tuple[str, ...]
    """Texts in lower case. Every line that the pattern matches must hold one of them."""
    pattern: str
    kind: CauseKind = CauseKind.UNKNOWN
    layout: LogLayout = LogLayout.LINE
    after: str | None = None
    """A pattern that must be found shortly above the line."""
    hint: str | None = None

    @cached_property
    def regex(self) -> re.Pattern[str]:
        return re.compile(self.pattern)


class _RulesFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    rule: tuple[LogRule, ...]


@cache
def log_rules() -> tuple[LogRule, ...]:
    """Load the rules, in the order in which they are tried."""
    text = files(__package__).joinpath("rules.toml").read_bytes()
    return msgspec.toml.decode(text, type=_RulesFile).rule
