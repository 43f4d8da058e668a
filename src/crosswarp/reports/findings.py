"""Findings as text, SARIF and GitHub annotations. For JSON, they encode as they are."""

import os
from collections import Counter
from collections.abc import Sequence

import click
import msgspec

from crosswarp.findings import Finding, Kind
from crosswarp.words import count, one_line

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_SOURCE_LINES, _SOURCE_WIDTH = 6, 240


def level(finding: Finding) -> str:
    """How much it matters, in SARIF's words."""
    if finding.is_note:
        return "note"
    return "warning" if finding.kind == Kind.DEAD else "error"


def summary(findings: Sequence[Finding]) -> str:
    kinds = Counter(finding.kind for finding in findings)
    if not kinds:
        return "No findings."
    return f"{count(len(findings), 'finding')}: {', '.join(f'{n:,} {kind}' for kind, n in kinds.most_common())}."


def as_text(findings: Sequence[Finding]) -> str:
    """Coloured; `click.echo` takes the colours out where they don't belong."""
    lines = []
    for finding in findings:
        place = finding.path if finding.line is None else f"{finding.path}:{finding.line}"
        kind = click.style(finding.kind, fg=_COLOURS[level(finding)], bold=True)
        lines.append(f"{click.style(one_line(place), bold=True)}: {kind} [{finding.rule}] {one_line(finding.message)}")
        source = finding.source.splitlines()[:_SOURCE_LINES]
        lines += [f"    | {one_line(line[:_SOURCE_WIDTH])}" for line in source]
        if finding.suggestion:
            frees = f" (frees {count(finding.frees, 'line')})" if finding.frees else ""
            label = click.style("fix:" if finding.fixable else "try:", fg="green")
            lines.append(f"    {label} {one_line(finding.suggestion)}{frees}")
        lines.append("")
    return "\n".join([*lines, summary(findings)])


def as_github(findings: Sequence[Finding]) -> str:
    """Workflow commands, the gravest first, since GitHub shows only ten of each level."""
    lines = []
    for finding in sorted(findings, key=lambda finding: list(_COLOURS).index(level(finding))):
        properties = {"file": finding.path, "line": finding.line, "title": f"{finding.kind}: {finding.rule}"}
        head = ",".join(f"{key}={_property(str(value))}" for key, value in properties.items() if value is not None)
        lines.append(f"::{level(finding).replace('note', 'notice')} {head}::{_data(_full_message(finding))}")
    return "\n".join([*lines, summary(findings)])


def as_sarif(findings: Sequence[Finding]) -> str:
    from importlib.metadata import version
    from urllib.parse import quote

    rules = sorted({finding.rule for finding in findings})
    results = []
    for finding in findings:
        location: dict[str, object] = {"artifactLocation": {"uri": quote(os.fsencode(finding.path))}}
        if finding.line is not None:
            location["region"] = {"startLine": finding.line, "snippet": {"text": finding.source}}
        results.append(
            {
                "ruleId": finding.rule,
                "ruleIndex": rules.index(finding.rule),
                "level": level(finding),
                "message": {"text": _full_message(finding)},
                "locations": [{"physicalLocation": location}],
                "properties": {"kind": finding.kind},
            }
        )
    driver = {"name": "crosswarp", "version": version("crosswarp"), "rules": [{"id": rule} for rule in rules]}
    log = {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    }
    return msgspec.json.encode(log).decode()


def _full_message(finding: Finding) -> str:
    return f"{finding.message}\nSuggestion: {finding.suggestion}" if finding.suggestion else finding.message


def _data(text: str) -> str:
    return one_line(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
