"""What nvcc writes."""

import subprocess

import pytest

from crosswarp.audit.libraries import read_libraries
from crosswarp.audit.units import describe
from tests.audit.builds import KERNEL, archs, compile_library, said, wheel

pytestmark = pytest.mark.toolchain


def nvcc(output, *flags, source=KERNEL):
    return compile_library(output, source, *flags, compiler="nvcc")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    both = ["-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=[sm_90,compute_90]"]
    return nvcc(folder / "both.so", *both), nvcc(folder / "old.so", both[0])


def test_an_arch_missing_from_one_library_of_a_wheel(built, tmp_path):
    both, old = built
    host = compile_library(tmp_path / "host.so", "int f() { return 1; }")
    assert said([wheel(tmp_path / "good.whl", both, host)], "sm_80 sm_90+PTX") == []
    bad = wheel(tmp_path / "bad.whl", both, old, host)
    assert said([bad], "sm_80 sm_90") == ["wrong missing-arch"]


def test_ptx(built):
    both, old = built
    assert said([old], "sm_80+PTX") == ["wrong missing-ptx"]
    assert said([both], "sm_120") == ["wrong jit-only"]
    assert said([both], "sm_90a") == ["wrong missing-arch"]


@pytest.mark.parametrize("flags", [[], ["-Xfatbin=-compress-all"]])
def test_a_file_with_no_kernel_is_no_device_code(tmp_path, flags):
    library = nvcc(tmp_path / "k.so", "-arch=sm_80", *flags, source="int f() { return 1; }")
    assert said([library], "sm_80") == ["wrong no-device-code"]


def test_arch_specific_and_compressed(tmp_path):
    library = nvcc(tmp_path / "k.so", "-gencode=arch=compute_90a,code=[sm_90a,compute_90a]", "-Xfatbin=-compress-all")
    assert describe(read_libraries(library)[0].images) == "SASS sm_90a; PTX sm_90a"


def test_the_stub_that_linking_adds_covers_nothing(tmp_path):
    nvcc(tmp_path / "k.o", "-c", "-gencode=arch=compute_90,code=sm_90")
    library = nvcc(tmp_path / "k.so", "-arch=sm_80", tmp_path / "k.o", source="")
    assert said([library], "sm_80") == ["wrong missing-arch"]


def test_one_file_built_for_fewer_archs(tmp_path):
    nvcc(tmp_path / "a.o", "-c", "-gencode=arch=compute_90,code=sm_90", source="__global__ void hopper() {}")
    assert said([nvcc(tmp_path / "k.so", "-arch=sm_80", tmp_path / "a.o")], "sm_80") == ["note partial-arch"]


def test_relocatable_code(tmp_path):
    # Launching from a kernel links in cudadevrt, which has code for every arch.
    source = "__global__ void child() {}\n__global__ void parent() { child<<<1, 1>>>(); }"
    library = nvcc(tmp_path / "k.so", "-rdc=true", "-arch=sm_80", source=source)
    assert said([library], "sm_80+PTX") == []
    assert said([library], "sm_90") == ["wrong jit-only"]
    assert said([library], "sm_75") == ["wrong missing-arch"]


def test_relocatable_code_that_was_never_device_linked(tmp_path):
    nvcc(tmp_path / "k.o", "-dc", "-arch=sm_80")
    subprocess.run(["g++", "-shared", "k.o", "-o", "k.so"], cwd=tmp_path, check=True)
    assert "wrong undefined-symbol" in said([tmp_path / "k.so"], "sm_80")


@pytest.mark.parametrize(
    ("codes", "wanted", "expected"),
    [
        ("80,code=compute_80", "sm_90", "jit-only"),
        ("80,code=[sm_80,compute_80]", "sm_90+PTX", "jit-only"),
        ("90,code=compute_90", "sm_90", "jit-only"),
        ("80,code=sm_80", "sm_89", "compatible-only"),
        ("80,code=sm_90", "sm_90", "compatible-only"),
        ("80,code=compute_80 90,code=sm_90", "sm_90+PTX", "missing-ptx"),
    ],
)
def test_an_arch_of_a_row_that_was_never_compiled(tmp_path, codes, wanted, expected):
    library = nvcc(tmp_path / "k.so", *(f"-gencode=arch=compute_{code}" for code in codes.split()))
    assert said([library], wanted, compiled_for_archs=True) == [f"wrong {expected}"]


@pytest.mark.parametrize("flags", [[], ["--compress-mode=speed"]], ids=["default", "lz4"])
def test_the_virtual_arch_of_compressed_sass(tmp_path, flags):
    if flags and "--compress-mode" not in subprocess.getoutput("nvcc --help"):
        pytest.skip("needs an nvcc that can choose its compression")
    library = nvcc(tmp_path / "k.so", "-gencode=arch=compute_80,code=sm_90", "-Xfatbin=-compress-all", *flags)
    assert describe(read_libraries(library)[0].images) == "SASS sm_90 (compiled as sm_80)"
    assert said([library], "sm_90") == ["note compatible-only"]


@pytest.mark.parametrize("code", ["sm_80", "compute_80"])
def test_one_file_that_ignored_the_archs(tmp_path, code):
    nvcc(tmp_path / "a.o", "-c", f"-gencode=arch=compute_80,code={code}", source="__global__ void old() {}")
    library = nvcc(tmp_path / "k.so", "-arch=sm_90", tmp_path / "a.o")
    assert said([library], "sm_90") == ["wrong partial-arch"]
    assert said([library], "sm_90", libraries={"k.so": archs("sm_90")}) == ["note partial-arch"]


@pytest.mark.parametrize(
    ("one_file", "the_rest", "kind"),
    [
        ("80,code=sm_90", "90", "wrong"),
        ("80,code=sm_80", "89", "wrong"),
        ("80,code=[sm_80,sm_90]", "80 90", "wrong"),
        ("80,code=sm_80", "80 89", "note"),
        ("100f,code=sm_100f", "103", "note"),
    ],
)
def test_one_file_that_runs_on_the_arch_without_being_compiled_for_it(tmp_path, one_file, the_rest, kind):
    if "100f" in one_file and "compute_103" not in subprocess.getoutput("nvcc --list-gpu-arch"):
        pytest.skip("needs an nvcc with family targets")
    nvcc(tmp_path / "a.o", "-c", f"-gencode=arch=compute_{one_file}", source="__global__ void other() {}")
    flags = [f"-gencode=arch=compute_{number},code=sm_{number}" for number in the_rest.split()]
    library = nvcc(tmp_path / "k.so", *flags, tmp_path / "a.o")
    row = " ".join(f"sm_{number}" for number in the_rest.split())
    assert said([library], row, compiled_for_archs=True) == [f"{kind} partial-arch"]
    assert said([library], row, compiled_for_archs=True, libraries={"k.so": archs(row)}) == ["note partial-arch"]
    assert said([library], row) == ["note partial-arch"]


def test_one_files_ptx_does_not_vouch_for_the_others(tmp_path):
    nvcc(tmp_path / "a.o", "-c", "-gencode=arch=compute_90,code=sm_90", source="__global__ void no_ptx() {}")
    library = nvcc(tmp_path / "k.so", "-arch=sm_90", tmp_path / "a.o")
    assert said([library], "sm_90") == []
    assert said([library], "sm_90+PTX") == ["wrong missing-ptx"]
