import pytest

from crosswarp.explain.cause import Cause, CauseKind
from crosswarp.triage.drivers import FileVersions
from crosswarp.triage.test_removal import find_objection

MODULE = """
import pytest
SIZES = [1, 2]
def close(a, b): return abs(a - b) < 0.1
@pytest.mark.parametrize("size", SIZES)
def test_sum(size):
    assert close(size, 1)
class TestGroup:
    def test_inner(self):
        assert 1
"""
SUM, INNER = "tests/test_a.py::test_sum[2]", "tests/test_a.py::TestGroup::test_inner"
CODE = {"src/a.c": ("new", "old")}


def edited(old, new):
    assert old in MODULE
    return CODE | {"tests/test_a.py": (MODULE, MODULE.replace(old, new))}


def rests(top, old, new):
    module = top + "\n    def test_inner(self): assert X\n"
    return CODE | {"tests/test_a.py": (module, module.replace(old, new))}


@pytest.mark.parametrize(
    ("test", "files", "state"),
    [
        (SUM, CODE, None),
        (None, CODE | {"src/latest.c": ("1", "2")}, None),
        (SUM, CODE | {"tests/test_b.py": (MODULE, None)}, None),
        (SUM, edited("test_inner", "test_other"), None),
        (SUM, edited("import pytest", "import os, pytest  # why"), None),
        (INNER, edited("[1, 2]", "[1]"), None),
        (SUM, CODE | {"tests/test_a.py": (MODULE, None)}, "fails"),
        (SUM, edited("test_sum", "test_total"), "fails"),
        (SUM, edited("assert close(size, 1)", "pass"), "fails"),
        (SUM, edited("@pytest", "@pytest.mark.skip\n@pytest"), "fails"),
        (INNER, edited("class", "@pytest.mark.skip\nclass"), "fails"),
        ("test_a.py::test_sum", edited("test_sum", "test_total"), "fails"),
        (SUM, {"tests/cases/2.json": ("{}", None)}, "fails"),
        (None, {"verify.sh": ("false", "true")}, "fails"),
        ("tests/test_a.py", edited("import pytest", ""), "fails"),
        (SUM, edited("[1, 2]", "[1]"), "unknown"),
        (SUM, edited("0.1", "10"), "unknown"),
        (SUM, edited("SIZES =", "pytestmark = pytest.mark.skip\nSIZES ="), "unknown"),
        (SUM, edited("SIZES =", "pytest.importorskip('gone')\nSIZES ="), "unknown"),
        (SUM, CODE | {"conftest.py": ("", "collect_ignore = ['tests']")}, "unknown"),
        (None, CODE | {"src/GemmTest.cpp": ("two", "one")}, "unknown"),
        (None, {"src/bounds_check.cu": ("1", "2")}, "unknown"),
        ("Gemm.Small", {"src/gemm.cpp": ("TEST(Gemm, Small) { FAIL(); }", "TEST(Gemm, Small) {}")}, "unknown"),
        (
            SUM,
            CODE | {"tests/test_utils.py": ("1", "2"), "tests/test_a.py": (MODULE + "import test_utils\n",) * 2},
            "unknown",
        ),
        (INNER, rests("from exact import X\nclass TestGroup:", "exact", "loose"), "unknown"),
        (INNER, rests("N = [1, 2]\n@mark.parametrize('n', N)\nclass TestGroup:", "1, 2", "1"), "unknown"),
        (INNER, rests("class Base: X = 1\nclass TestGroup(Base):", "= 1", "= 2"), "unknown"),
        (INNER, rests("def setup_module(): seed(1)\nclass TestGroup:", "(1)", "(2)"), "unknown"),
    ],
)
def test_what_counts_as_taking_the_test_away(test, files, state):
    cause = Cause(kind=CauseKind.TEST, file=None, line=None, message="", fingerprint="", test=test)

    def versions(path):
        at_head, on_revert = files.get(path, (None, None))
        return FileVersions((at_head or "").encode(), (on_revert or "").encode())

    found = find_objection(cause, [], "sh ./verify.sh", list(files), versions)
    assert (found and found.state) == state
