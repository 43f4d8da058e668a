"""Loads rules.toml, which says which lines of a log report a failure. Its header explains how to write a rule."""

import re
from enum import StrEnum
from functools import cache, cached_property
from importlib.resources import files

import msgspec

from crosswarp.explain.cause import CauseKind


class Role(StrEnum):
    """What a line shows about the failure. The "answer" below is the error that `explain` reports."""

    CAUSE = "cause"
    """A real error, such as a compiler's. The first one is the answer."""
    SYMPTOM = "symptom"
    """An error that may only follow from another, such as an exception. It is the answer if there is no cause."""
    ENDING = "ending"
    """A tool gave up. It is the answer if there is nothing else."""
    SUCCESS = "success"
    """A tool succeeded, so the errors before this line were harmless, like a configure script's failed probes."""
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


# `dict=True` gives instances the `__dict__` that `cached_property` needs.
class LogRule(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """One entry of rules.toml: a kind of log line to recognize."""

    name: str
    role: Role
    needles: tuple[str, ...]
    """Lower-case substrings for a fast pre-filter. Every line that `pattern` matches must contain one of them."""
    pattern: str
    kind: CauseKind = CauseKind.UNKNOWN
    layout: LogLayout = LogLayout.LINE
    after: str | None = None
    """If set, the rule applies only to a line that comes shortly after a match of this regex."""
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
