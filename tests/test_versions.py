import operator
import random

import pytest

from crosswarp.versions import Range, Version


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        (">=11.8", ["11.8", "13.0", "11.10"], ["11.7"]),
        (">=6.1,<7", ["6.1", "6.4.3"], ["6.0", "7.0"]),
        (">= 6.1 <7", ["6.4"], ["7.0"]),
        ("<=12.4", ["12.4", "12.4.1"], ["12.5"]),
        (">12.4", ["12.5"], ["12.4", "12.4.1"]),
        (">=6.2.4", ["6.2", "6.2.4"], ["6.2.3", "6.1"]),
        ("12", ["12.0", "12.9"], ["11.8", "13.0"]),
        ("12.x", ["12.9"], ["13.0"]),
        ("11.8+", ["11.8", "12.0"], ["11.7"]),
        ("~=12.4", ["12.9"], ["12.3", "13.0"]),
        (">=12,!=12.1", ["12.0", "12.2"], ["12.1", "12.1.1"]),
        ("==2.10", ["2.10"], ["2.1"]),
    ],
)
def test_range(text, inside, outside):
    versions = Range.parse(text)
    assert [item for item in inside + outside if Version.parse(item) in versions] == inside


@pytest.mark.parametrize("text", ["", "latest", ">=", "11.8, 12.4", ">=13,<12", "11.8-12.4", "=>12"])
def test_bad_range(text):
    with pytest.raises(ValueError, match="version"):
        Range.parse(text)


def test_ranges_agree_with_comparing_releases():
    compare = {">=": operator.ge, ">": operator.gt, "<": operator.lt, "<=": operator.le, "!=": operator.ne}
    releases = [(major, minor) for major in range(1, 4) for minor in range(12)]
    seeded = random.Random(1)
    for _ in range(500):
        clauses = [(seeded.choice(list(compare)), seeded.choice(releases)) for _ in range(seeded.randint(1, 3))]
        expected = [item for item in releases if all(compare[sign](item, bound) for sign, bound in clauses)]
        try:
            versions = Range.parse(",".join(f"{sign}{Version(bound)}" for sign, bound in clauses))
        except ValueError:
            versions = ()
        assert [item for item in releases if item in versions] == expected, clauses
