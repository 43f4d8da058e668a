import pytest

from ci.facts import tables as generator
from crosswarp.backends import CUDA, ROCM, Arch, facts, gpu_backends, tables
from crosswarp.errors import UsageError
from crosswarp.matrix.load import load_matrix
from crosswarp.versions import Range, Version


@pytest.mark.parametrize("backend", gpu_backends(), ids=str)
def test_the_tables_agree_with_themselves(backend):
    releases = facts.releases(backend)
    assert list(releases) == sorted(set(releases))
    assert facts.usual_release(backend) in facts.installable_releases(backend)
    assert all(release in releases and backend.has_recipe(release) for release in facts.installable_releases(backend))
    for torch in facts.torch_releases():
        for toolkit in facts.torch_toolkits(torch, backend) or ():
            assert toolkit.release in releases
    for arch in facts.arch_releases(backend):
        assert Arch.parse(arch.name) == arch


def test_rocm_jumps():
    names = " ".join(map(str, facts.releases(ROCM)))
    assert "6.4 7.0 7.1 7.2 7.9 7.10" in names


@pytest.mark.parametrize(("release", "gcc"), [("11.8", 11), ("12.3", 12), ("12.4", 13), ("13.3", 15), ("13.5", 16)])
def test_newest_gcc(release, gcc):
    assert CUDA.newest_gcc(Version.parse(release)) == gcc


@pytest.mark.parametrize(
    ("row", "refusal"),
    [
        ("{rocm: 7.3}", "there is no ROCm 7.3; the nearest releases are 7.2, 7.9"),
        ("{rocm: 7.14, torch: 2.13}", "torch 2.13 has no build for ROCm 7.14; it has 7.1, 7.2"),
        ("{cuda: 13.3, archs: [sm_107]}", "it needs CUDA >=13.4"),
        ("{cuda: 13.5, torch: 2.8}", "torch 2.8 has no build for CUDA 13.5"),
    ],
)
def test_a_row_that_can_not_exist_is_refused(tmp_path, row, refusal):
    path = tmp_path / "matrix.yaml"
    path.write_text(f"variants: [{row}]")
    with pytest.raises(UsageError, match=refusal):
        load_matrix(path)


@pytest.mark.parametrize(
    ("members", "text"),
    [("11.8 12.0 12.1 13.0", "*"), ("11.8", "<12"), ("12.1 13.0", ">=12.1"), ("11.8 12.1", "<13,!=12.0")],
)
def test_a_generated_range_holds_just_its_releases(members, text):
    releases = [Version.parse(name) for name in ("11.8", "12.0", "12.1", "13.0")]
    chosen = [Version.parse(name) for name in members.split()]
    assert generator.range_text(chosen, releases) == text
    assert [release for release in releases if release in Range.parse(text)] == chosen


@pytest.mark.slow
def test_generating_the_tables_again_gives_the_same_bytes(tmp_path, monkeypatch):
    committed = tables.PATH.read_bytes()
    monkeypatch.setattr(tables, "PATH", tmp_path / "toolchains.toml")
    generator.generate()
    assert tables.PATH.read_bytes() == committed
