import random

import pytest
from pathspec import GitIgnoreSpec

from crosswarp.errors import UsageError
from crosswarp.matrix import globs
from crosswarp.matrix.load import load_matrix
from crosswarp.sources.inputs import is_input


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("build:\n  run: a\n  inputs: ['sm[80-90]_[a-Z]*.c']", "range a-Z"),
        ("exclude:\n  - fine\n  - '[9-0]'", "range 9-0"),
        ("exclude:\n  - fine\n  - 'third\\'", "not a pattern"),
        ("exclude:\n  - fine\n  - '!'", "not a pattern"),
        ("exclude:\n  - fine\n  - '[[:vowel:]]'", "the class [:vowel:]"),
        ("libraries:\n  a.so: []\n  'lib[z-a].so': []", "range z-a"),
        ("release-tags:\n  - v*\n  - 'r[9-1]*'", "range 9-1"),
    ],
)
def test_a_bad_pattern_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "matrix.yaml").write_text(text)
    with pytest.raises(UsageError) as refusal:
        load_matrix(tmp_path / "matrix.yaml")
    assert "matrix.yaml:3" in str(refusal.value)
    assert message in str(refusal.value)


@pytest.mark.parametrize("text", ["z-a", "[a-]", "[-a]", "[!-a]", "[]-a]", "[0-9a-f]*", "\\[z-a]", "[z-a", "!kept"])
def test_a_sound_pattern_stays_as_it_is(text):
    assert globs.ignore_pattern(text) == text


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_whatever_is_accepted_can_be_matched():
    chance = random.Random(11)
    refused = 0
    for _ in range(3000):
        text = "".join(chance.choices([*"aZ09-[[]]!^\\*?/ #", "[:digit:]"], k=chance.randint(1, 8)))
        try:
            ignored, wanted = globs.ignore_pattern(text), globs.input_pattern(text)
        except ValueError:
            refused += 1
            continue
        assert GitIgnoreSpec.from_lines([ignored]).match_file("a/Z0") in (True, False)
        assert is_input(wanted, [wanted])
        assert is_input("a/Z0", [wanted]) in (True, False)
    assert 100 < refused < 1500
