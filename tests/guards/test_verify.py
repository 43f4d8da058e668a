"""`--verify`, with real compilers."""

import pytest

TORCH = "support: {cpu: true, torch: '>=2.4'}\nvariants: [{cpu: true}]\n"
GUARD = "#include <torch/version.h>\n#if TORCH_VERSION_MAJOR >= 2\nint fresh;\n#endif\n"


@pytest.mark.toolchain
def test_a_difference_stops_every_write(project):
    """This variant has no torch, so the header is empty there, against what the matrix says."""
    project.write({"matrix.yaml": TORCH, "a.cpp": GUARD})
    done = project.crosswarp("guards", "--fix", "--verify", "--runtime", "host")
    assert (done.code, (project.root / "a.cpp").read_text()) == (1, GUARD)
    assert "a.cpp preprocesses differently after the fix, on cpu" in done.err


@pytest.mark.toolchain
def test_a_file_that_does_not_preprocess_is_not_verified(project):
    project.write({"matrix.yaml": TORCH, "a.cpp": "#error no\n" + GUARD.replace("int fresh;", "")})
    done = project.crosswarp("guards", "--fix", "--verify", "--runtime", "host")
    assert done.code == 3
    assert "could not be verified" in done.err


@pytest.mark.engine
@pytest.mark.parametrize(
    ("variant", "runs"), [("{cuda: 12.4, archs: [sm_80, sm_90]}", 3), ("{rocm: 6.4, archs: [gfx942]}", 4)]
)
def test_every_pass_agrees(project, variant, runs):
    text = """\
#include "lib/compat.h"
#if __CUDA_ARCH__ >= 350 || HIP_VERSION >= 50000000
int line = __LINE__;
#endif
#if MY_CUDA >= 11080
int fresh;
#endif
"""
    matrix = f"support: {{cuda: '>=12', rocm: '>=6.2'}}\nvariants: [{variant}]\n"
    project.write({"matrix.yaml": matrix, "src/a.cu": text})
    project.write({"include/lib/compat.h": "#include <cuda.h>\n#define MY_CUDA CUDA_VERSION\n"})
    done = project.crosswarp("guards", "--fix", "--verify", "--runtime", "container")
    assert (done.code, f"the same in {runs} of {runs} preprocessor runs, with commands inferred" in done.err) == (
        0,
        True,
    ), done.err
    assert "11080" not in (project.root / "src/a.cu").read_text()


@pytest.mark.toolchain
def test_a_variant_that_preprocesses_nothing_approves_nothing(project):
    text = "#if __CUDACC_VER_MAJOR__ >= 11\nint fresh;\n#endif\n"
    project.write({"matrix.yaml": "support: {cuda: '>=12', cpu: true}\nvariants: [{cpu: true}]\n", "a.cu": text})
    done = project.crosswarp("guards", "--fix", "--verify", "--runtime", "host")
    assert (done.code, (project.root / "a.cu").read_text()) == (3, text)
    assert "cpu could not be verified" in done.err
