"""Reads JUnit XML, as pytest, GoogleTest, ctest and most other runners write it."""

import io
from xml.etree import ElementTree

from crosswarp.test_results.model import CaseResult, CaseStatus

_NOT_RUN_STATUSES = ("notrun", "disabled", "skipped", "suppressed", "ignored")


def read_junit(document: bytes) -> list[CaseResult]:
    """List the tests of one document. Raises ValueError if it is not XML."""
    cases = []
    suites: list[str] = []  # the names of the suites around the current element
    try:
        for event, element in ElementTree.iterparse(io.BytesIO(document), events=("start", "end")):
            if event == "start":  # otherwise "end", when the element's children have been parsed
                element.tag = element.tag.rpartition("}")[2]  # drop the `{namespace}`
                if element.tag == "testsuite":
                    suites.append(element.get("name", ""))
            elif element.tag == "testcase":
                cases.append(CaseResult(_name(element, suites), _status(element)))
                element.clear()  # its output may be large
            elif element.tag == "testsuite":
                # A suite has an error of its own when, say, its set-up fails.
                if _status(element) is CaseStatus.FAILED:
                    cases.append(CaseResult(".".join(suites) or "a test suite", CaseStatus.FAILED))
                suites.pop()
    except (ElementTree.ParseError, LookupError) as error:  # LookupError: it declares an unknown encoding
        raise ValueError(str(error)) from None
    return cases


def _status(case: ElementTree.Element) -> CaseStatus:
    children = {child.tag for child in case}
    if "failure" in children or "error" in children:
        return CaseStatus.FAILED
    if "skipped" in children or case.get("status") in _NOT_RUN_STATUSES or case.get("result") in _NOT_RUN_STATUSES:
        return CaseStatus.SKIPPED
    return CaseStatus.PASSED


def _name(case: ElementTree.Element, suites: list[str]) -> str:
    """Give the name that the runner's own output has for the test, so that a report and the output can be matched.

    That is `tests/test_a.py::Class::test` for pytest, `Gemm.Small` for GoogleTest and `gemm` for ctest.
    """
    name = case.get("name", "")
    class_name = case.get("classname", ".".join(suites))
    file = case.get("file", "")
    if file.endswith(".py"):
        # pytest turns `tests/test_a.py::Class::test` into the class name `tests.test_a.Class`.
        module = file.removesuffix(".py").replace("/", ".")
        if not class_name and name == module:  # the whole file was skipped, or could not be imported
            return file
        if class_name == module or class_name.startswith(f"{module}."):
            classes = class_name.removeprefix(module).split(".")[1:]  # `.Outer.Inner` gives [Outer, Inner]
            return "::".join([file, *classes, name])
    if class_name in ("", name):  # ctest repeats the name as the class
        return name
    return f"{class_name}.{name}"
