import random
from xml.etree.ElementTree import Element, SubElement, tostring

import pytest

from crosswarp.test_results.junit import read_junit

CHILDREN = {None: "passed", "system-out": "passed", "failure": "failed", "error": "failed", "skipped": "skipped"}


@pytest.mark.parametrize("seed", range(20))
def test_any_nesting_of_suites_in_any_encoding_gives_the_tests_that_were_written(seed):
    chance = random.Random(seed)
    top = Element("testsuites")
    suites = [(SubElement(top, "testsuite", name="top"), "top")]
    expected = set()
    for number in range(30):
        suite, path = chance.choice(suites)
        if chance.random() < 0.3:
            suites.append((SubElement(suite, "testsuite", name=f"s{number}"), f"{path}.s{number}"))
            continue
        name = f"t{number}" + "".join(chance.choices("<>&\"' é[]", k=3))
        case = SubElement(suite, "testcase", name=name)
        child = chance.choice(list(CHILDREN))
        if child:
            SubElement(case, child).text = "<testcase name='x'/>"
        expected.add((f"{path}.{name}", CHILDREN[child]))
    document = tostring(top, encoding=chance.choice(["utf-8", "iso-8859-1", "utf-16"]))
    assert set(read_junit(document)) == expected
    with pytest.raises(ValueError, match="line"):
        read_junit(document[: len(document) // 2])
