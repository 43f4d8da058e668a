"""Before Python 3.11.5, and so on Debian 12, `(?:X)*+` goes on from where its last, failed round stopped.

`(?>X)*+` means the same, and is right everywhere.
"""

import re

from tests.support import REPOSITORY


def unsafe_groups(line):
    opened = []
    for token in re.finditer(r"\\.|\[\^?\]?(?:\\.|[^\]])*\]|\(|\)(?:[*+?]\+)?", line):
        if token[0] == "(":
            opened.append(token.start())
        elif token[0].startswith(")") and opened:
            start = opened.pop()
            if token[0] != ")" and not line.startswith("(?>", start):
                yield start


def test_every_group_with_a_possessive_repeat_is_atomic():
    assert list(unsafe_groups(r"(?>a[)]\))*+(?:b(c))++")) == [12]
    files = [path for suffix in ("py", "toml") for path in (REPOSITORY / "src").rglob(f"*.{suffix}")]
    assert [
        line for path in files for line in path.read_text().splitlines() if any(True for _ in unsafe_groups(line))
    ] == []
