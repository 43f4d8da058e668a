import pytest

from tests.checks.lint.support import ROCM, hazards, rules

MASK = "__device__ int f(int x) { return __shfl_sync(0xffffffff, x, 0); }\n"
PTX = '__device__ void g() { asm volatile("cp.async.commit_group;"); }\n'


@pytest.mark.parametrize(
    "files",
    [
        {"a.cu": MASK + PTX},
        {"a.cu": "// crosswarp: cuda-only\n" + MASK},
        {"nvidia/a.cu": MASK},
        {"a.cu": '#include "b.cuh"\n' + MASK, "b.cuh": "#include <cutlass/cutlass.h>\n"},
        {"a.cuh": MASK, "b.cu": '#ifndef USE_ROCM\n#include "a.cuh"\n#endif\n', "c.cu": '#include "a.cuh"\n' + PTX},
    ],
)
def test_a_file_for_cuda_alone(tmp_path, files):
    assert rules(tmp_path, files) == []
    assert rules(tmp_path, files, all_files=True) == ["narrow-mask"]


@pytest.mark.parametrize(
    "files",
    [
        {"a.cu": f"{MASK}#ifndef USE_ROCM\n{PTX}#endif\n// {PTX}"},
        {"a.cuh": MASK, "b.cu": '#include "a.cuh"\n', "c.cu": '#include "a.cuh"\n' + PTX},
    ],
)
def test_a_file_that_rocm_builds(tmp_path, files):
    assert rules(tmp_path, files) == ["narrow-mask"]


def test_a_ported_tree_leaves_out_what_would_not_compile_unless_a_variant_builds_it(tmp_path):
    files = {f"{number}.h": "#ifdef USE_ROCM\n#endif\n" for number in range(10)} | {"a.cu": MASK}
    assert rules(tmp_path, files) == []
    assert rules(tmp_path, files, ROCM + "variants: [{rocm: 6.4, archs: [gfx942]}]\n") == ["narrow-mask"]


def test_hazards_are_notes_where_nothing_names_rocm(tmp_path):
    assert [finding.kind for finding in hazards(tmp_path, MASK, "{}")] == ["note"]
