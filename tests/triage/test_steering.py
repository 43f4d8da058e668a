import pytest

from crosswarp.triage.drivers import FileVersions
from crosswarp.triage.python_tests import function_at
from crosswarp.triage.steering import PythonTest, find_steering_change

OPS = "FP8 = True\nDTYPES = [16, 8]\nATOL = 0.001\ndef has_fp8(): return FP8\ndef scale(): return 3\n"
IMPORTS = "import itertools, ops, torch\nfrom ops import ATOL as BOUND\ndef cases(): return ops.DTYPES\n"


def steering_change(body, old, new):
    test = f"{IMPORTS}def test_it(self):\n    {body}\n".encode()
    files = {
        "test_a.py": FileVersions(test, test),
        "ops.py": FileVersions(OPS.encode(), OPS.replace(old, new).encode()),
    }
    return find_steering_change(PythonTest("test_a.py", ["test_it"]), ["ops.py"], files.__getitem__)


@pytest.mark.parametrize(
    ("body", "old", "name"),
    [
        ("for d in ops.DTYPES: assert ops.scale() == 2", "8]", "DTYPES"),
        ("for d in cases(): assert ops.scale() == 2", "8]", "DTYPES"),
        ("for d in [4, *ops.DTYPES]: assert ops.scale() == 2", "8]", "DTYPES"),
        ("chosen = ops.DTYPES; assert all(ops.scale() for d in chosen)", "8]", "DTYPES"),
        ("if not ops.has_fp8(): return", "True", "has_fp8"),
        ("assert ops.scale() - 2 < BOUND", "0.001", "ATOL"),
        ("assert torch.allclose(ops.scale(), 2, atol=ops.ATOL)", "0.001", "ATOL"),
        ("self.assertLess(ops.scale(), ops.ATOL)", "0.001", "ATOL"),
    ],
)
def test_a_change_to_what_steers_the_test_is_found_and_a_change_to_the_tested_code_is_not(body, old, name):
    assert f"changes {name} in ops.py" in steering_change(
        body, old, old.replace("8", "4").replace("True", "0") + " * 2"
    )
    assert steering_change(body, "return 3", "return 2") is None


def test_a_spelled_out_assertion_does_not_steer():
    assert steering_change("if ops.scale() != 2: raise AssertionError", "return 3", "return 2") is None


@pytest.mark.parametrize(
    ("cases", "is_doubted"),
    [("ops.compiled_dtypes()", True), ("(torch.half, torch.float)", False), ("itertools.product([1], [2])", False)],
)
@pytest.mark.parametrize("subtest", ["self.subTest(d=d)", "subtests.test(d=d)"])
def test_subtests_are_trusted_only_if_the_test_lists_them_itself(subtest, cases, is_doubted):
    body = f"for d in {cases}:\n        with {subtest}: assert ops.scale() == 2"
    assert (steering_change(body, "return 3", "return 2") is not None) is is_doubted


@pytest.mark.parametrize(("line", "names"), [(1, []), (3, []), (5, ["Group", "test_a"]), (6, ["test_b"])])
def test_the_function_that_holds_a_line(line, names):
    source = b"import ops\nclass Group:\n    N = 1\n    def test_a(self):\n        assert 0\ndef test_b(): pass\n"
    assert function_at(source, line) == names
