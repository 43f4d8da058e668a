"""The key of the object cache."""

import pytest

from crosswarp.inside.building.object_key import key
from tests.support import Project


@pytest.fixture
def work(tmp_path, monkeypatch):
    """A workspace whose source includes a header that only the device's pass sees."""
    source = '#ifdef __CUDA_ARCH__\n#include "lib/dep.h"\n#endif\n'
    Project(tmp_path).write({"work/src/a.cu": source, "work/src/v1/dep.h": "1", "work/src/v2/dep.h": "2"})
    monkeypatch.chdir(tmp_path / "work/src")
    return tmp_path / "work"


def test_content_behind_a_linked_folder_counts(work, tmp_path):
    outside = Project(tmp_path / "outside").write({"dep.h": "1", "other.h": "1"})
    (outside.root / "loop").symlink_to(".")
    (work / "src/lib").symlink_to(outside.root)
    before = key(str(work), ["-c", "a.cu"])
    outside.write({"other.h": "2"})
    assert key(str(work), ["-c", "a.cu"]) == before
    outside.write({"dep.h": "2"})
    assert key(str(work), ["-c", "a.cu"]) != before


def test_where_a_link_points_counts(work):
    keys = set()
    for version in ("v1", "v2"):
        (work / "src/zlib").symlink_to(version)
        keys.add(key(str(work), ["-c", "a.cu"]))
        (work / "src/zlib").unlink()
    assert len(keys) == 2


def test_what_the_runtime_inherited_counts(work, monkeypatch):
    before = key(str(work), ["-c", "a.cu"])
    monkeypatch.setenv("CROSSWARP_INHERITED", "another")
    assert key(str(work), ["-c", "a.cu"]) != before
