"""Each rule's page: its wrong example is caught, and its right one is silent, in `guards` and `lint` alike."""

import re
from pathlib import Path

import pytest

from tests.guards.support import findings
from tests.rules.hazards.support import hazards

DOCS = Path(__file__).parents[3] / "docs"
PAGES = sorted((DOCS / "rules").glob("*.md"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
@pytest.mark.parametrize("saved", [b"%s", b"\xef\xbb\xbf%s", b"%s\r\n"], ids=["plain", "bom", "crlf"])
def test_examples(tmp_path, page, saved):
    (_, matrix), (language, wrong), (_, right) = re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL)
    named = re.match(r"(?://|#) (\w+\.\w+)\n", wrong)
    name = named[1] if named else {"cpp": "a.cu", "python": "a.py"}[language]
    for example, expected in ((wrong, [page.stem]), (right, [])):
        files = {name: saved % example.encode().replace(b"\n", b"\r\n" if b"\r" in saved else b"\n")}
        assert [
            found.rule for found in findings(tmp_path, files, matrix) + hazards(tmp_path, files, matrix)
        ] == expected


def test_the_index_lists_every_page():
    assert set(re.findall(r"rules/([\w-]+\.md)", (DOCS / "lint.md").read_text())) == {page.name for page in PAGES}
