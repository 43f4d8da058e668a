from xml.etree import ElementTree

from crosswarp.findings import Finding
from crosswarp.reports.junit import junit
from crosswarp.reports.overview import Overview
from crosswarp.results import Result, Status
from crosswarp.test_results.model import Cases


def test_cases_hold_test_counts_and_audit_notes():
    note = Finding(path="k.so", line=None, kind="note", rule="extra-arch", message="it also holds sm_75")
    audit = Result(variant="cpu", step="audit", status=Status.PASSED, findings=(note,))
    unit = Result(variant="cpu", step="unit", status=Status.PASSED, tests=Cases(passed=3, skipped=2))
    suites = ElementTree.fromstring(junit(Overview("a", [audit, unit])))
    assert [output.text for output in suites.iter("system-out")] == [
        "k.so: note: it also holds sm_75 [extra-arch]",
        "tests: 3 passed, 2 skipped",
    ]
    assert suites.find(".//property[@name='tests-skipped']").get("value") == "2"
