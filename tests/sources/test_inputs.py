import pytest

from crosswarp.sources.inputs import is_input, overlaps


@pytest.mark.parametrize(
    ("pattern", "name", "expected"),
    [
        ("csrc", "csrc/a/b.cu", True),
        ("csrc", "csrc2/a.cu", False),
        ("*.toml", "pyproject.toml", True),
        ("*.toml", "docs/a.toml", False),
        ("**/*.cu", "a/b/c.cu", True),
        ("a[1].h", "a[1].h", True),
    ],
)
def test_inputs(pattern, name, expected):
    assert is_input(name, [pattern]) is expected


def test_a_changed_submodule_overlaps_the_inputs_inside_it():
    patterns = ["third/lib/include", "third/*/include", "**/*.h", "third/other", "src"]
    assert [overlaps("third/lib/", [pattern]) for pattern in patterns] == [True, True, True, False, False]
