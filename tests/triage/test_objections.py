"""Reverts on which the step passes, though the failing test checks less or is not built. With real tools."""

import json

import pytest

from crosswarp.triage.lost_tests import skip_notices
from tests.triage.test_lost_tests import PYTEST, triage

SUBTESTS = """import ops, unittest
class Ops(unittest.TestCase):
    def test_scale(self):
        for dtype in ops.DTYPES:
            with self.subTest(dtype=dtype):
                self.assertNotEqual(dtype, "fp8")
"""


@pytest.mark.toolchain
@pytest.mark.parametrize("check", [PYTEST, "python3 -m unittest discover -s tests"])
def test_a_failing_subtest_that_the_revert_leaves_out(history, check):
    before = {"ops.py": "DTYPES = ['fp32']\n", "tests/test_ops.py": SUBTESTS}
    report = triage(history, check, before, {"ops.py": "DTYPES = ['fp32', 'fp8']\n"})
    assert (report.verdict, "DTYPES in ops.py" in report.reason) == ("inconclusive", True)


@pytest.mark.toolchain
def test_a_variable_that_the_test_reads(history):
    makefile = "export DTYPES = fp32\nall:\n\tPYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python3 -m pytest -q tests\n"
    test = "import os\ndef test_scale(): assert 'fp8' not in os.environ.get('DTYPES')\n"
    before = {"ops.py": "", "Makefile": makefile, "tests/test_ops.py": test}
    report = triage(history, "make -s", before, {"Makefile": makefile.replace("fp32", "fp32 fp8")})
    assert (report.verdict, "DTYPES in Makefile" in report.reason) == ("inconclusive", True)


@pytest.mark.toolchain
@pytest.mark.parametrize(
    ("source", "culprit", "verdict"),
    [
        ('_Static_assert(0, "scale");', {"Makefile": "all: tests/a.o tests/scale.o\n"}, "inconclusive"),
        ("int b = missing;", {"Makefile": "all: tests/a.o tests/scale.o\n"}, "inconclusive"),
        ("", {"tests/a.c": '_Static_assert(0, "new");\n'}, "fix-forward"),
        ("", {"tests/a.c": "int a = typo;\n"}, "revert-verified"),
    ],
)
def test_a_test_file_that_does_not_compile(history, source, culprit, verdict):
    settings = {"build": 'make -s && cp tests/*.o "$CROSSWARP_OUT"', "variants": [{"cpu": True}]}
    files = {"Makefile": "all: tests/a.o\n", "tests/a.c": "int a;\n", "tests/scale.c": source + "\n"}
    history.commit("Start", files | {"matrix.yaml": json.dumps(settings)})
    history.commit("Culprit", culprit)
    assert history.report(good="HEAD~").verdict == verdict


@pytest.mark.toolchain
@pytest.mark.parametrize(
    ("skips_when", "verdict"), [("grep -q False *.py", "inconclusive"), ("true", "revert-verified")]
)
def test_a_plain_program_that_says_it_skips_only_on_the_revert(history, skips_when, verdict):
    script = f"if {skips_when}; then echo 'SKIPPED: no fp8'; fi; grep -q False *.py"
    before = {"ops.py": "FP8 = False\n", "all.sh": script}
    report = triage(history, "sh all.sh", before, {"ops.py": "FP8 = True\n"})
    assert (report.verdict, "SKIPPED: no fp8" in report.reason) == (verdict, verdict == "inconclusive")


def test_what_counts_as_a_notice_of_a_skip():
    notices = ["SKIP gemm", "[skipped] no GPU", "Skipping fp8", "10 skipped"]
    others = ["3 passed, 0 skipped", "skipped: 0", "skip_connection ok"]
    assert skip_notices("\n".join(notices + others)) == notices
