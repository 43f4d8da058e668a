import pytest

from crosswarp.matrix.load import load_matrix
from crosswarp.pipeline.affected import find_impact
from tests.support import Project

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
        ({"src/a.cu": SOURCE.replace("amd", "other")}, ALL, ALL),  # tests/records has what a record spares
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
    caveat = "if matrix.yaml is right about cuda11.8, cuda12.4 and 1 more"
    assert impact_on(kernels).warnings == (f"src/a.cu:5: no variant compiles this changed line, {caveat}",)


def test_a_step_that_is_left_out_is_not_run_with_the_reason(small):
    done = small.write({"README": "new"}).run("--tier", "pr", "--since", "HEAD")
    assert (done.code, set(done.statuses.values())) == (0, {"not-run"})
    assert done.results["one", "build"]["reason"] == "none of its inputs has changed since HEAD"
    assert small.write({"checks/unit.sh": "false"}).run("--since", "HEAD").statuses["one", "unit"] == "failed"


@pytest.mark.parametrize(("old", "likely"), [("amd", ["rocm6.4"]), ("hopper", ["cuda12.4"]), ("shared", ALL)])
def test_for_ranking_commits_the_matrix_stands_in_for_records(kernels, old, likely):
    matrix = load_matrix(kernels.write({"src/a.cu": SOURCE.replace(old, "other")}).root / "matrix.yaml")
    effects = find_impact(matrix, matrix.variants, "HEAD", only_likely=True).variants
    assert [name for name, effect in effects.items() if effect.steps] == likely


@pytest.mark.parametrize("mark", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_is_told_to_overlook_counts(kernels, mark):
    kernels.git("update-index", mark, "src/a.cu", "src/a.py")
    index = (kernels.root / ".git/index").read_bytes()
    assert needing(kernels, "build") == []
    assert needing(kernels.write({"src/a.cu": SOURCE.replace("amd", "other")}), "build") == ALL
    kernels.write({"src/a.cu": SOURCE})
    (kernels.root / "src/a.py").unlink()
    assert needing(kernels, "build") == ALL
    assert (kernels.root / ".git/index").read_bytes() == index


def test_an_overlooked_edit_counts_in_a_subfolder_and_in_a_submodule(project, tmp_path):
    inner = Project.create(tmp_path / "inner")
    inner.commit("inner", {"lib.h": ""})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(inner.root), "ext/src/third")
    project.commit("start", {"ext/matrix.yaml": MATRIX, "ext/tests/t.py": ""})
    extension = Project(project.root / "ext")
    extension.git("update-index", "--assume-unchanged", "tests/t.py")
    extension.git("-C", "src/third", "update-index", "--skip-worktree", "lib.h")
    assert needing(extension, "unit") == []
    extension.write({"tests/t.py": "new"})
    assert (needing(extension, "build"), needing(extension, "unit")) == ([], ALL)
    assert needing(extension.write({"src/third/lib.h": "new"}), "build") == ALL


def test_what_a_sparse_checkout_leaves_out_is_no_change(kernels):
    kernels.git("sparse-checkout", "set", "src")
    assert needing(kernels, "unit") == []


def test_an_overlooked_edit_behind_a_link_makes_a_result_dirty(small):
    (small.root / "checks/notes").symlink_to("../README")
    small.commit()
    small.git("update-index", "--assume-unchanged", "README")
    done = small.write({"README": "new"}).run("-v", "one")
    assert [result["dirty"] for result in done.results.values()] == [False, False, True]


@pytest.mark.parametrize("target", ["../shared/a.h", "../shared", "../alias/a.h", "../alias"])
def test_an_edit_behind_a_link_counts(kernels, target):
    (kernels.root / "alias").symlink_to("shared")
    (kernels.root / "src/link").symlink_to(target)
    kernels.commit("link", {"shared/a.h": ""})
    assert needing(kernels.write({"README": "new"}), "build") == []
    assert needing(kernels.write({"shared/a.h": "int a;"}), "build") == ALL


def test_a_link_out_of_the_project_is_trusted_only_where_git_tracks_its_target(project, tmp_path):
    extension = Project(project.root / "ext").write({"matrix.yaml": MATRIX, "src/a.py": "", "tests/t.py": ""})
    (extension.root / "src/LICENSE").symlink_to("../../LICENSE")
    (extension.root / "tests/data").symlink_to(tmp_path)
    project.commit("start", {"LICENSE": ""})
    assert (needing(extension, "build"), needing(extension, "unit")) == ([], ALL)
    project.write({"LICENSE": "new"})
    assert needing(extension, "build") == ALL
