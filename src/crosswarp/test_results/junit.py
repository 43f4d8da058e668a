"""Reads JUnit XML, as pytest, GoogleTest, ctest and most other runners write it."""

import io
from xml.etree import ElementTree

from crosswarp.test_results.model import CaseResult, CaseStatus

_NOT_RUN = ("notrun", "disabled", "skipped", "suppressed", "ignored")


def read_junit(document: bytes, *, needs_status: bool = False) -> list[CaseResult]:
    """List the tests of one document. Raises ValueError if it is not XML.

    With `needs_status`, tests that state no status are left out: GoogleTest writes those when it only lists them.
    """
    cases = []
    suites: list[str] = []
    try:
        for event, element in ElementTree.iterparse(io.BytesIO(document), events=("start", "end")):
            if element.tag == "testsuite":
                if event == "start":
                    suites.append(element.get("name", ""))
                else:
                    suites.pop()
            elif element.tag == "testcase" and event == "end":
                if element.get("status") or not needs_status:
                    cases.append(CaseResult(_name(element, suites), _status(element)))
                element.clear()
    except (ElementTree.ParseError, LookupError) as error:  # LookupError: it declares an unknown encoding
        raise ValueError(str(error)) from None
    return cases


def _status(case: ElementTree.Element) -> CaseStatus:
    children = {child.tag for child in case}
    if "failure" in children or "error" in children:
        return CaseStatus.FAILED
    if "skipped" in children or case.get("status") in _NOT_RUN or case.get("result") in _NOT_RUN:
        return CaseStatus.SKIPPED
    return CaseStatus.PASSED


def _name(case: ElementTree.Element, suites: list[str]) -> str:
    """Give the name that the runner's own output has for the test."""
    name = case.get("name", "")
    group = case.get("classname", ".".join(suites))
    file = case.get("file", "")
    if file.endswith(".py"):
        # pytest turns `tests/test_a.py::Class::test` into the class name `tests.test_a.Class`.
        module = file.removesuffix(".py").replace("/", ".")
        if not group and name == module:  # the whole file was skipped, or could not be imported
            return file
        if group == module or group.startswith(f"{module}."):
            classes = group.removeprefix(module).split(".")[1:]
            return "::".join([file, *classes, name])
    if group in ("", name):  # ctest repeats the name as the class
        return name
    return f"{group}.{name}"
