import pytest

from crosswarp.matrix.load import load_matrix
from crosswarp.pipeline.affected import find_impact

MATRIX = """
    defines: {rocm: [USE_ROCM]}
    hipify: false
    build: {run: x, inputs: [src]}
    checks: {unit: {run: x, inputs: [tests]}}
    variants:
      - {cuda: 11.8, archs: sm_80}
      - {cuda: 12.4, archs: [sm_80, sm_90]}
      - {rocm: 6.4}
"""
SOURCE = """
    int shared;
    #ifdef USE_ROCM
    int amd;
    #elif __CUDA_ARCH__ >= 1000
    int blackwell;
    #elif __CUDA_ARCH__ >= 900
    int hopper;
    #endif
"""
ALL = ["cuda11.8", "cuda12.4", "rocm6.4"]


@pytest.fixture
def kernels(project):
    project.commit("start", {"matrix.yaml": MATRIX, "src/a.cu": SOURCE, "src/a.py": "", "tests/t.py": "", "README": ""})
    return project


def impact_on(project):
    matrix = load_matrix(project.root / "matrix.yaml")
    return find_impact(matrix, matrix.variants, "HEAD")


def needing(project, step):
    return [name for name, effect in impact_on(project).variants.items() if step in effect.steps]


@pytest.mark.parametrize(
    ("edit", "builds", "checks"),
    [
        ({"README": "new"}, [], []),
        ({"tests/t.py": "new"}, [], ALL),
        ({"src/a.py": "new"}, ALL, ALL),
        ({"src/new.h": ""}, ALL, ALL),
        ({"src/a.cu": SOURCE.replace("shared", "other")}, ALL, ALL),
        ({"src/a.cu": SOURCE.replace("amd", "other")}, ["rocm6.4"], ["rocm6.4"]),
        ({"src/a.cu": SOURCE.replace("hopper", "other")}, ["cuda12.4"], ["cuda12.4"]),
        ({"src/a.cu": SOURCE.replace("amd", "it's")}, ALL, ALL),
        ({"matrix.yaml": "\n    # a comment" + MATRIX}, [], []),
        ({"matrix.yaml": MATRIX.replace("6.4}", "6.4, env: {A: 1}}")}, ["rocm6.4"], ["rocm6.4"]),
        ({"matrix.yaml": MATRIX.replace("{run: x, inputs: [tests]", "{run: y, inputs: [tests]")}, [], ALL),
    ],
)
def test_what_an_edit_needs(kernels, edit, builds, checks):
    kernels.write(edit)
    assert (needing(kernels, "build"), needing(kernels, "unit")) == (builds, checks)


def test_a_rename_or_a_new_mode_affects_every_variant(kernels):
    (kernels.root / "src/a.cu").chmod(0o755)
    assert needing(kernels, "build") == ALL
    kernels.commit()
    kernels.git("mv", "src/a.cu", "a.cu")
    assert impact_on(kernels).variants["rocm6.4"].reason == "src/a.cu was deleted"


def test_a_line_that_no_variant_compiles_gets_a_warning(kernels):
    kernels.write({"src/a.cu": SOURCE.replace("blackwell", "other")})
    assert impact_on(kernels).warnings == ("src/a.cu:5: no variant compiles this changed line",)


def test_a_step_that_is_left_out_is_not_run_with_the_reason(small):
    done = small.write({"README": "new"}).run("--tier", "pr", "--since", "HEAD")
    assert (done.code, set(done.statuses.values())) == (0, {"not-run"})
    assert done.results["one", "build"]["reason"] == "none of its inputs has changed since HEAD"
    assert small.write({"checks/unit.sh": "false"}).run("--since", "HEAD").statuses["one", "unit"] == "failed"


@pytest.mark.parametrize(
    "script",
    [
        {"src/setup.py": 'flags = ["-gencode=arch=compute_90,code=sm_90"]'},
        {"src/setup.py": 'os.environ["TORCH_CUDA_ARCH_LIST"] = "8.0;9.0+PTX"'},
        {"src/CMakeLists.txt": "set(CMAKE_CUDA_ARCHITECTURES 80-real 90)"},
        {"matrix.yaml": MATRIX.replace("run: x, inputs: [src]", "run: nvcc -arch=sm_90, inputs: [src]")},
    ],
)
def test_an_arch_that_the_build_itself_names_counts(kernels, script):
    kernels.commit("name an arch", script)
    kernels.write({"src/a.cu": SOURCE.replace("hopper", "other")})
    assert needing(kernels, "build") == ["cuda11.8", "cuda12.4"]
