import zipfile

import pytest

from crosswarp.audit.rules import Expectation, audit, exit_code
from crosswarp.backends import CPU, CUDA, Backend
from crosswarp.backends.model import Compiler
from tests.audit.builds import aligned, archs, bundle, compile_library, said, wheel, with_section

pytestmark = pytest.mark.toolchain


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return compile_library(tmp_path_factory.mktemp("host") / "host.so", "")


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    return with_section(tmp_path_factory.mktemp("gpu") / "gpu.so", ".hip_fatbin", bundle("gfx942"))


def test_a_gpu_build_needs_device_code(host, gpu, tmp_path):
    for files in ([], [host], [wheel(tmp_path / "pure.whl")], [gpu]):
        assert said(files, backend=CUDA)[0] == "wrong no-device-code"
    assert said([host], backend=CPU) == []
    assert said([host, gpu], "gfx942") == []


def test_a_row_may_say_what_a_library_is_for(host, gpu, tmp_path):
    both = [wheel(tmp_path / "a.whl", host, gpu)]
    assert said([host], "gfx942", libraries={"host.*": ()}) == []
    assert said([wheel(tmp_path / "pure.whl")], "gfx942", libraries={"*": ()}) == []
    assert said(both, "gfx90a gfx942") == ["wrong missing-arch"]
    assert said([gpu], "gfx90a gfx942", libraries={"gpu.so": archs("gfx942 sm_90")}) == []
    assert said(both, "gfx942", libraries={"pkg/host.so": archs("gfx942")}) == ["wrong no-device-code"]
    assert said(both, "gfx942", libraries={"gpu.so": ()}) == ["note unexpected-device-code"]
    assert said(both, "gfx942", libraries={"typo.so": ()}) == ["note unused-exception"]


def test_one_wheel_does_not_vouch_for_its_twin(host, gpu, tmp_path):
    good = wheel(tmp_path / "p-1-cp311.whl", gpu)
    assert said([good, wheel(tmp_path / "helper-1-py3.whl", host)], "gfx942") == []
    assert said([good, wheel(tmp_path / "p-1-cp312.whl", host)], "gfx942") == ["wrong no-device-code"]


def test_a_library_for_one_arch_does_not_vouch_for_the_others(host, gpu, tmp_path):
    both, special = [wheel(tmp_path / "a.whl", host, gpu)], {"gpu.so": archs("gfx942")}
    assert said(both, "gfx90a gfx942", libraries=special) == ["wrong missing-arch"]
    assert said(both, "gfx942", libraries=special) == []
    assert said(both, "gfx90a gfx942", libraries=special | {"host.so": ()}) == []


@pytest.mark.parametrize(
    ("name", "found"), [("librocblas-1a2b.so.4", ["wrong no-device-code"]), ("libown-1a2b.so", [])]
)
def test_a_vendors_kernels_are_not_the_builds(host, gpu, tmp_path, name, found):
    with zipfile.ZipFile(wheel(tmp_path / "a.whl", host), "a") as archive:
        archive.write(gpu, f"pkg.libs/{name}")
    assert said([tmp_path / "a.whl"], "gfx942") == found


@pytest.mark.parametrize(
    ("content", "found"),
    [
        (b"", ["wrong unreadable"]),
        (b"oid sha256:4d7a\nsize 12345\n", ["wrong unreadable"]),
        (b"\xcf\xfa\xed\xfe", ["unchecked unreadable"]),
        (b"INPUT(libk.so.1)\n", []),
        (b"libk.so.1", []),
    ],
)
def test_a_file_that_is_only_named_like_a_library(gpu, tmp_path, content, found):
    (tmp_path / "libk.so").write_bytes(content)
    assert said([wheel(tmp_path / "a.whl", gpu, tmp_path / "libk.so")], "gfx942") == found


def test_a_backend_whose_code_cannot_be_read_is_neither_passed_nor_failed(host):
    class Toy(Backend):
        name = "toy"
        label = "Toy"
        compiler = Compiler(name="toycc", home_variable="TOY", usual_home="/toy", header="toy.h", version_pattern="")

    findings = audit([host], Expectation(backend=Toy()))
    assert [item.message for item in findings] == ["the audit can't read Toy device code"]
    assert exit_code(findings) == 3
    assert said([host], backend=Toy(), libraries={"*": ()}) == []


def test_no_archs_is_not_a_pass(gpu):
    assert said([gpu]) == ["unchecked missing-arch"]


def test_the_command(gpu, project):
    passed = project.crosswarp("audit", gpu, "--archs", "gfx942")
    assert (passed.code, passed.out.splitlines()[0]) == (0, f"{gpu}: gfx942")
    failed = project.crosswarp("audit", gpu, "--archs", "gfx942,gfx90a", "--format", "json")
    assert (failed.code, [item["rule"] for item in failed.json["findings"]]) == (1, ["missing-arch"])
    assert "not a GPU arch" in project.crosswarp("audit", gpu, "--archs", "ampere").err
    project.write({"matrix.yaml": "build: make\nvariants:\n  - {rocm: 6.4, archs: [gfx90a]}\n"})
    assert project.crosswarp("audit", gpu, "-v", "rocm6.4").code == 1
    assert project.crosswarp("audit", gpu, "-v", "rocm6.5").code == 2


@pytest.mark.parametrize(
    ("files", "wanted", "found"),
    [
        (["amdgcnspirv"], "gfx942", ["wrong jit-only"]),
        (["amdgcnspirv gfx942"], "gfx942", []),
        (["gfx942", "amdgcnspirv"], "gfx942", ["wrong partial-arch"]),
        (["gfx942", "gfx906"], "gfx942", ["wrong partial-arch"]),
        (["gfx90a gfx942", "gfx942"], "gfx90a gfx942", ["note partial-arch"]),
        (["gfx11-generic"], "gfx1100", ["wrong compatible-only"]),
        (["gfx11-generic"], "gfx11-generic", []),
        (["gfx1100", "gfx11-generic"], "gfx1100", ["wrong partial-arch"]),
    ],
)
def test_a_rocm_arch_that_was_never_compiled(tmp_path, files, wanted, found):
    section = aligned(*(bundle(*targets.split()) for targets in files))
    library = with_section(tmp_path / "k.so", ".hip_fatbin", section)
    assert said([library], wanted, compiled_for_archs=True) == found


def test_a_wheel_that_could_not_be_read_is_no_pass(project, tmp_path):
    (tmp_path / "k.pyd").write_bytes(b"MZ")
    assert project.crosswarp("audit", wheel(tmp_path / "a.whl", tmp_path / "k.pyd"), "--archs", "sm_80").code == 3
