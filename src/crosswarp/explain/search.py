"""Searches a log for its first real error.

A failed build prints many errors, most of which only follow from the first. Each rule in rules.toml has a role, and
the first line of the strongest role wins: a *cause* (a real error) over a *symptom* (an error that may follow from
another), and a symptom over an *ending* (a tool saying that it gave up).
"""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import BinaryIO, NamedTuple

import msgspec

from crosswarp.explain.cause import CauseKind
from crosswarp.explain.layouts import READERS
from crosswarp.explain.layouts.diagnostic import Diagnostic
from crosswarp.explain.lines import LogLine, lines_holding
from crosswarp.explain.meanings import look_up
from crosswarp.explain.rules import LogLayout, LogRule, Role, log_rules

_STRENGTH = {Role.CAUSE: 3, Role.SYMPTOM: 2, Role.ENDING: 1, Role.SUCCESS: 0, Role.NOISE: 0}
_CONTEXT_LINES = 40
"""How far above a line its rule's `after` pattern is looked for."""


@dataclass(frozen=True)
class LoggedError:
    """An error in a log, and the rule that found it."""

    rule: LogRule
    diagnostic: Diagnostic
    log_line: int

    @property
    def is_from_pytest(self) -> bool:
        return self.rule.layout is LogLayout.PYTEST


class _MatchedLine(NamedTuple):
    rule: LogRule
    line: LogLine
    match: re.Match[str]


def find_error(stream: BinaryIO) -> LoggedError | None:
    """Find the error that best explains the failure in a log."""
    error = _strongest_error(stream)
    if error is None:
        return None
    return _nested_error(error) or error


def _strongest_error(stream: BinaryIO) -> LoggedError | None:
    """Find the first error of the strongest role, leaving out the errors that later lines show to be harmless.

    For example, a configure script's trial compile may fail, although the script goes on to succeed.
    """
    best: LoggedError | None = None
    tool_gave_up = False
    for rule, line, match in _matched_lines(stream):
        # Once a tool has given up, no later line can show that the error was harmless.
        if best and not tool_gave_up and _was_harmless(best, rule):
            best = None

        strength_so_far = _STRENGTH[best.rule.role] if best else 0
        if _STRENGTH[rule.role] > strength_so_far:
            read_diagnostic = READERS[rule.layout]
            best = LoggedError(rule, read_diagnostic(line, match), line.number)
        elif best and best.is_from_pytest:  # this line may be pytest's summary, which has the test's full id
            best = _with_test_id(best, match)

        if best and rule.role is Role.ENDING:
            tool_gave_up = True
            if best.rule.role is Role.CAUSE:  # nothing later can replace it
                break
    return best


def _matched_lines(stream: BinaryIO) -> Iterator[_MatchedLine]:
    """Yield each line that a rule matches, with the first such rule."""
    rules = log_rules()
    needles = set()
    for rule in rules:
        needles.update([needle.encode() for needle in rule.needles])

    for line in lines_holding(stream, needles):
        for rule in rules:
            match = rule.regex.match(line.text)
            if match and _has_required_context(rule, line):
                yield _MatchedLine(rule, line, match)
                break


def _has_required_context(rule: LogRule, line: LogLine) -> bool:
    if rule.after is None:
        return True
    above = "\n".join(line.before(_CONTEXT_LINES))
    return bool(re.search(rule.after, above))


def _was_harmless(error: LoggedError, later_rule: LogRule) -> bool:
    """Tell whether a later line shows that an error was not what failed."""
    if later_rule.role is Role.SUCCESS:
        return True
    # With `pytest -s`, passing tests may print errors. So pytest's own failure report overrides earlier errors.
    return later_rule.layout is LogLayout.PYTEST and not error.is_from_pytest


def _with_test_id(error: LoggedError, later_match: re.Match[str]) -> LoggedError:
    """Replace a pytest failure's title (`Class.test`) with its full id (`a.py::Class::test`) from a summary line."""
    test_id = later_match.groupdict().get("test")
    if not test_id:
        return error
    title_of_id = test_id.partition("::")[2].replace("::", ".")
    if error.diagnostic.test not in (None, title_of_id):  # this line is about another test
        return error
    return replace(error, diagnostic=replace(error.diagnostic, test=test_id))


def _nested_error(outer: LoggedError) -> LoggedError | None:
    """Find an error, usually a compiler's, that is quoted inside an error of CMake's or of a test.

    CMake's "The CUDA compiler is not able to compile a simple test program" says less than the `nvcc fatal` that it
    quotes. Return None if `outer` quotes no real error.
    """
    nested_output = "\n".join(outer.diagnostic.nested_output)
    inner = _strongest_error(io.BytesIO(nested_output.encode()))
    if inner is None or inner.rule.role is not Role.CAUSE:
        return None

    rule = inner.rule
    places = inner.diagnostic.places + outer.diagnostic.places
    diagnostic = replace(inner.diagnostic, places=places, test=outer.diagnostic.test)

    # The outer error may show that the toolchain is at fault. A fault of the machine, such as a full disk, still wins.
    known_message = look_up(outer.diagnostic.message)
    if (
        known_message
        and known_message.meaning.kind is CauseKind.TOOLCHAIN
        and rule.kind is not CauseKind.INFRASTRUCTURE
    ):
        # What failed to compile was CMake's test of the compiler, not the user's code.
        rule = msgspec.structs.replace(rule, kind=CauseKind.TOOLCHAIN, hint=known_message.meaning.hint)
        diagnostic = replace(diagnostic, places=outer.diagnostic.places, kind=CauseKind.TOOLCHAIN)
    return LoggedError(rule, diagnostic, outer.log_line)
