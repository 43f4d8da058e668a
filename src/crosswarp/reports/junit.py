"""Merged results as JUnit XML: a suite for each variant, and a case for each step."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from crosswarp.reports.markup import clean
from crosswarp.reports.overview import Overview
from crosswarp.reports.terminal import label, why
from crosswarp.results import Result, Status

_COUNTS = {"failure": "failures", "error": "errors", "skipped": "skipped"}


def junit(overview: Overview) -> bytes:
    root = Element("testsuites", name="crosswarp")
    for name, row in overview.rows.items():
        counts = Counter(map(_outcome, row.values()))
        totals = {attribute: str(counts[tag]) for tag, attribute in _COUNTS.items()}
        suite = SubElement(root, "testsuite", {"name": _xml(name), "tests": str(len(row)), **totals})
        for step, result in row.items():
            case = SubElement(suite, "testcase", classname=_xml(name), name=_xml(step), time=f"{result.seconds:.3f}")
            if tag := _outcome(result):
                message = ": ".join(filter(None, ["canary" * result.canary, label(result), why(result)]))
                details = [result.cause.excerpt, result.cause.hint, result.repeat] if result.cause else []
                SubElement(case, tag, message=_xml(message)).text = _xml("\n\n".join(filter(None, details)))
            _add_evidence(case, result)
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document


def _add_evidence(case: Element, result: Result) -> None:
    """Add the test counts and the audit's notes: as properties for programs, and as output, which viewers show."""
    lines = []
    if result.tests:
        counts = {"passed": result.tests.passed, "failed": result.tests.failed, "skipped": result.tests.skipped}
        properties = Element("properties")
        for status, count in counts.items():
            SubElement(properties, "property", name=f"tests-{status}", value=str(count))
        case.insert(0, properties)
        lines.append(f"tests: {result.tests.tally}")
    if result.status is Status.PASSED and result.reason:
        lines.append(why(result))
    for finding in result.findings:
        if finding.is_note:
            lines.append(f"{finding.path}: {finding.kind}: {finding.message} [{finding.rule}]")
    if lines:
        SubElement(case, "system-out").text = _xml("\n".join(lines))


def _outcome(result: Result) -> str | None:
    """JUnit has no word for timings without a verdict, or for a failure: where they don't block, they are skips."""
    if result.status is Status.PASSED:
        return None
    if result.status is Status.FAILED and not result.canary:
        return "failure"
    return "error" if result.is_missed or (result.status is Status.ERROR and not result.canary) else "skipped"


def _xml(raw: str) -> str:
    return clean(raw).replace("\ufffe", "").replace("\uffff", "")
