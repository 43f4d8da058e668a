"""Find the first real error in a log."""

import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import msgspec

from crosswarp.audit.mangling import qualified_name
from crosswarp.explain.cause import Cause, CauseKind, essence, make_cause, source_name
from crosswarp.explain.layouts import EXCERPT_LINES, READERS, Diagnostic
from crosswarp.explain.lines import LogLine, lines_holding
from crosswarp.explain.paths import ProjectFiles
from crosswarp.explain.rules import LogLayout, LogRule, Role, meanings, rules

LONGEST_MESSAGE = 500
_STRENGTH = {Role.CAUSE: 3, Role.SYMPTOM: 2, Role.ENDING: 1}
_QUOTES = str.maketrans(dict.fromkeys('"`\u2018\u2019', "'"))


@dataclass(frozen=True)
class _Error:
    rule: LogRule
    report: Diagnostic
    log_line: int


def explain(log: Path, files: Collection[str] = (), root: Path | None = None) -> Cause | None:
    """The cause of the failure that `log` tells of, or None if it tells of none.

    `files` are the project's paths, relative to `root`. Only a line in a hipified file needs `root` to be traced.
    """
    with log.open("rb") as stream:
        return explain_stream(stream, files, root)


def explain_stream(stream: BinaryIO, files: Collection[str] = (), root: Path | None = None) -> Cause | None:
    error = _first_error(stream)
    return _cause(_innermost(error), ProjectFiles(files, root)) if error else None


def _matches(stream: BinaryIO) -> Iterator[tuple[LogRule, LogLine, re.Match[str]]]:
    table = rules()
    for line in lines_holding(stream, {needle.encode() for rule in table for needle in rule.needles}):
        for rule in table:
            match = rule.regex.match(line.text)
            if match and (rule.after is None or re.search(rule.after, "\n".join(line.before(40)))):
                yield rule, line, match
                break


def _first_error(stream: BinaryIO) -> _Error | None:
    best: _Error | None = None
    fatal = False
    for rule, line, match in _matches(stream):
        # With -s, tests that pass may have printed errors before pytest gives its own account.
        retold = rule.layout is LogLayout.PYTEST and best is not None and best.rule.layout is not LogLayout.PYTEST
        if not fatal and (rule.role is Role.SUCCESS or retold):
            best = None
        if _STRENGTH.get(rule.role, 0) > (_STRENGTH[best.rule.role] if best else 0):
            best = _Error(rule, READERS[rule.layout](line, match), line.number)
        elif best and best.rule.layout is LogLayout.PYTEST:
            best = _with_test_id(best, match)
        if best and rule.role is Role.ENDING:
            fatal = True
            if best.rule.role is Role.CAUSE:
                break
    return best


def _with_test_id(error: _Error, summary: re.Match[str]) -> _Error:
    """pytest titles a failure `Class.test`, and gives its whole id only in the summary."""
    title, whole = error.report.test, summary.groupdict().get("test")
    if whole and title in (None, whole.partition("::")[2].replace("::", ".")):
        return replace(error, report=replace(error.report, test=whole))
    return error


def _innermost(error: _Error) -> _Error:
    """A compiler's error that CMake or a test only passed on."""
    inner = _first_error(io.BytesIO("\n".join(error.report.relayed).encode()))
    if inner is None or inner.rule.role is not Role.CAUSE:
        return error
    report = replace(inner.report, places=inner.report.places + error.report.places, test=error.report.test)
    outer = meanings().of(error.report.message.translate(_QUOTES))
    rule = inner.rule
    if outer and outer[0].kind is CauseKind.TOOLCHAIN and rule.kind is not CauseKind.INFRASTRUCTURE:
        # What failed to compile was CMake's probe, not the user's code.
        rule = msgspec.structs.replace(rule, kind=CauseKind.TOOLCHAIN, hint=outer[0].hint)
        report = replace(report, places=error.report.places, kind=CauseKind.TOOLCHAIN)
    return _Error(rule, report, error.log_line)


def _cause(error: _Error, project: ProjectFiles) -> Cause:
    rule, report = error.rule, error.report
    kind, name, hint, about = report.kind or rule.kind, rule.name, rule.hint, essence(report.message)
    if report.test:
        # Values differ between runs and parameters between variants; the test and its exception do not.
        exception = re.match(r"[\w.]+(?=:|$)", report.message)
        about = f"{report.test.partition('[')[0].rpartition('/')[2]} {exception[0] if exception else 'AssertionError'}"
    elif kind is CauseKind.INFRASTRUCTURE:
        about = ""
    known = meanings().of(report.message.translate(_QUOTES))
    # An assertion may quote any error that it expected; and a rule that blames the machine knows best.
    quoted = report.message.startswith(("assert ", "AssertionError", "Failed: "))
    if known and not quoted and (kind is not CauseKind.INFRASTRUCTURE or known[0].kind is kind):
        meaning, subject = known
        if meaning.kind or kind is not CauseKind.TEST or meaning.hint:
            name, hint = meaning.name, meanings().hint_for(meaning, subject) or hint
            kind = kind if report.kind is CauseKind.TOOLCHAIN else meaning.kind or kind
            about = _plain(subject)
    place = project.first_own(report.places)
    in_file = place is not None and kind is CauseKind.COMPILE
    cause = make_cause(
        kind,
        report.message[:LONGEST_MESSAGE],
        file=place.file if place else None,
        line=place.line if place else None,
        hint=hint,
        rule=name,
        identity=f"{source_name(place.file) if place and in_file else ''} {about}",
    )
    excerpt = "\n".join(_aligned(text[:LONGEST_MESSAGE]) for text in report.excerpt[:EXCERPT_LINES]).strip()
    return msgspec.structs.replace(cause, test=report.test, excerpt=excerpt, log_line=error.log_line)


def _aligned(line: str) -> str:
    """Lines have lost their indentation, and gcc's and clang's carets must stay under what they point at."""
    return re.sub(r"^(\d*) ?\|(?= |$)", lambda gutter: f"{gutter[1]:>5} |", line)


def _plain(subject: str) -> str:
    """Compilers differ in whether they print a name's folder, scope, parameters and mangling."""
    return re.split(r"/|::", qualified_name(subject.strip()).partition("(")[0])[-1].partition("<")[0].strip("' ")
