import random
import shutil

import pytest

from crosswarp.audit.libraries import read_libraries
from crosswarp.audit.units import describe
from crosswarp.errors import UsageError
from tests.audit.builds import KERNEL, aligned, bundle, compile_library, compressed, said, wheel, with_section

pytestmark = pytest.mark.toolchain


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("method", [0, 1])
def test_every_form_of_bundle(tmp_path, version, method):
    large = bundle("gfx942", "gfx9-4-generic", code=random.Random(0).randbytes(500_000))
    parts = compressed(large, version, method), bundle("gfx90a:xnack-"), compressed(bundle("gfx1100"), version, method)
    (library,) = read_libraries(with_section(tmp_path / "k.so", ".hip_fatbin", aligned(*parts)))
    assert [describe(unit.images) for unit in library.units] == ["gfx942 gfx9-4-generic", "gfx90a:xnack-", "gfx1100"]


def test_a_bundle_with_no_kernel(tmp_path):
    library = with_section(tmp_path / "k.so", ".hip_fatbin", bundle("gfx942", code=b"\x7fELF"))
    assert said([library], "gfx942") == ["wrong no-device-code"]


@pytest.mark.parametrize("flags", [[], ["--offload-compress"], ["-fgpu-rdc"]])
def test_what_hipcc_writes(tmp_path, flags):
    source = f"#include <hip/hip_runtime.h>\n{KERNEL}"
    targets = ["--offload-arch=gfx90a:xnack-", "--offload-arch=gfx1100"]
    library = compile_library(tmp_path / "k.so", source, *targets, *flags, compiler="hipcc")
    assert said([library], "gfx90a gfx1100") == []
    assert said([library], "gfx942") == ["wrong missing-arch"]


def test_a_library_that_is_cut_short_fails(tmp_path):
    library = compile_library(tmp_path / "k.so", "")
    library.write_bytes(library.read_bytes()[:5000])
    assert "wrong unreadable" in said([library])


def test_a_damaged_wheel_and_other_files_are_refused(tmp_path):
    damaged = wheel(tmp_path / "a.whl")
    damaged.write_bytes(damaged.read_bytes()[:-30])
    with pytest.raises(UsageError, match="damaged wheel"):
        read_libraries(damaged)
    with pytest.raises(UsageError, match="not a wheel"):
        read_libraries(damaged.rename(tmp_path / "a.txt"))


@pytest.mark.parametrize("compiler", ["g++", "nvcc"])
def test_damage_is_a_finding_and_never_a_crash(tmp_path, compiler):
    if compiler == "g++":
        parts = compressed(bundle("gfx942"), 3, 1), bundle("gfx90a:xnack-")
        library, magic = with_section(tmp_path / "k.so", ".hip_fatbin", aligned(*parts)), b"CCOB"
    else:
        library = compile_library(tmp_path / "k.so", KERNEL, "-cudart=shared", "-arch=sm_80", compiler="nvcc")
        magic = bytes.fromhex("50ed55ba")
    whole, rng, seen = library.read_bytes(), random.Random(0), set()
    code = whole.index(magic)
    regions = [(4, 64), (64, 1500), (code, code + 100), (code + 4096, code + 4300), (len(whole) - 2000, len(whole))]
    for _ in range(400):
        data = bytearray(whole)
        for _ in range(3):
            data[rng.randrange(*rng.choice(regions))] = rng.choice([0, 1, 255, rng.randrange(256)])
        library.write_bytes(data)
        seen.update(said([library], "gfx942" if compiler == "g++" else "sm_80+PTX"))
    assert "wrong unreadable" in seen


def test_what_cannot_be_read_is_neither_passed_nor_failed(tmp_path):
    (tmp_path / "k.cubin").write_bytes(b"?")
    shutil.copy(tmp_path / "k.cubin", tmp_path / "k.pyd")
    found = said([wheel(tmp_path / "a.whl", tmp_path / "k.cubin", tmp_path / "k.pyd")], "sm_80")
    assert found == ["unchecked no-device-code", "unchecked unreadable", "unchecked unreadable"]
