import subprocess

import pytest

from crosswarp.explain.reader import explain


@pytest.mark.toolchain
def test_the_caret_stays_under_the_mistake(tmp_path):
    (tmp_path / "a.cpp").write_text("\n" * 120 + "int one() { return missing; }\n")
    with (tmp_path / "log").open("wb") as log:
        subprocess.run(["g++", "-c", "a.cpp"], cwd=tmp_path, stderr=log, check=False)
    source, caret = explain(tmp_path / "log").excerpt.splitlines()[-2:]
    assert caret.index("^") == source.index("missing")
