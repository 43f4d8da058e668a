"""Merged results as JUnit XML: a suite for each variant, and a case for each step."""

from collections import Counter, defaultdict
from enum import StrEnum
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from crosswarp.reports.markup import clean
from crosswarp.reports.overview import Overview
from crosswarp.reports.terminal import label
from crosswarp.reports.wording import explanation
from crosswarp.results import Result, Status


class _Tag(StrEnum):
    """The element that marks a case which did not pass."""

    FAILURE = "failure"
    ERROR = "error"
    SKIPPED = "skipped"


def junit(overview: Overview) -> bytes:
    """Write the whole XML document."""
    root = Element("testsuites", name="crosswarp")
    results_by_variant = defaultdict(list)
    for result in overview.results:
        results_by_variant[result.variant].append(result)
    for variant, results in results_by_variant.items():
        root.append(_suite(variant, results))
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document


def _suite(variant: str, results: list[Result]) -> Element:
    counts = Counter(_tag(result) for result in results)
    suite = Element(
        "testsuite",
        name=_xml_text(variant),
        tests=str(len(results)),
        failures=str(counts[_Tag.FAILURE]),
        errors=str(counts[_Tag.ERROR]),
        skipped=str(counts[_Tag.SKIPPED]),
    )
    for result in results:
        suite.append(_case(result))
    return suite


def _case(result: Result) -> Element:
    case = Element(
        "testcase", classname=_xml_text(result.variant), name=_xml_text(result.step), time=f"{result.seconds:.3f}"
    )
    # Test counts are written twice: as properties for programs to read, and in <system-out>, which viewers show.
    if result.tests:
        properties = SubElement(case, "properties")
        SubElement(properties, "property", name="tests-passed", value=str(result.tests.passed))
        SubElement(properties, "property", name="tests-failed", value=str(result.tests.failed))
        SubElement(properties, "property", name="tests-skipped", value=str(result.tests.skipped))
    tag = _tag(result)
    if tag:
        problem = SubElement(case, tag.value, message=_xml_text(_message(result)))
        problem.text = _xml_text(_details(result))
    output_lines = _output_lines(result)
    if output_lines:
        output = SubElement(case, "system-out")
        output.text = _xml_text("\n".join(output_lines))
    return case


def _tag(result: Result) -> _Tag | None:
    """Choose the JUnit element for a result, or None for a pass. A result that doesn't fail the run is a skip."""
    if result.status is Status.PASSED:
        return None
    if result.canary:  # a canary variant is allowed to fail
        return _Tag.SKIPPED
    if result.status is Status.FAILED:
        return _Tag.FAILURE
    if result.status is Status.ERROR or result.is_missed:  # missed: required, but gave no verdict
        return _Tag.ERROR
    return _Tag.SKIPPED


def _message(result: Result) -> str:
    message = label(result)
    if result.canary:
        message = f"canary: {message}"
    reason = explanation(result)
    if reason:
        message += f": {reason}"
    return message


def _details(result: Result) -> str:
    if not result.cause:
        return ""
    paragraphs = [result.cause.excerpt, result.cause.hint, result.repeat]
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)


def _output_lines(result: Result) -> list[str]:
    """List the test counts, the caveat (`reason`) of a pass if it has one, and the audit's notes."""
    lines = []
    if result.tests:
        lines.append(f"tests: {result.tests.tally}")
    if result.status is Status.PASSED and result.reason:
        lines.append(explanation(result))
    for finding in result.findings:
        if finding.is_note:
            lines.append(f"{finding.path}: {finding.kind}: {finding.message} [{finding.rule}]")
    return lines


def _xml_text(raw: str) -> str:
    """Apply `clean`, and also drop U+FFFE and U+FFFF, which XML forbids."""
    return clean(raw).replace("\ufffe", "").replace("\uffff", "")
