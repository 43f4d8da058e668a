"""Merged results as JUnit XML: a suite for each variant, and a case for each step."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from crosswarp.reports.markup import clean
from crosswarp.reports.overview import Overview, is_missed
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
    indent(root)
    document: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return document


def _outcome(result: Result) -> str | None:
    """JUnit has no word for timings without a verdict, or for a failure that doesn't block: those are skips."""
    if result.status is Status.PASSED:
        return None
    if result.status is Status.FAILED and not result.canary:
        return "failure"
    return "error" if is_missed(result) or (result.status is Status.ERROR and not result.canary) else "skipped"


def _xml(raw: str) -> str:
    return clean(raw).replace("\ufffe", "").replace("\uffff", "")
