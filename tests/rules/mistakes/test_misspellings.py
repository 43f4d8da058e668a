import pytest

from tests.guards.support import findings, fixed


def guard(condition):
    return {"a.cu": f"#include <cuda.h>\n#if {condition}\nint x;\n#endif\n"}


@pytest.mark.parametrize(
    ("condition", "meant"),
    [
        ("__CUDA_ARCH >= 800", "__CUDA_ARCH__"),
        ("defined(CUDA_ARCH)", "__CUDA_ARCH__"),
        ("CUDA_VERISON >= 12040", "CUDA_VERSION"),
        ("CUDA_VERSION >= 11000 && CUDART_VERSON < 13000", "CUDART_VERSION"),
        ("__CUDACC_VER_MAJOR >= 13", "__CUDACC_VER_MAJOR__"),
        ("defined(__gfx90a)", "__gfx90a__"),
        ("defined(__GFX942__)", "__gfx942__"),
    ],
)
def test_a_near_miss(tmp_path, condition, meant):
    (finding,) = findings(tmp_path, guard(condition))
    assert (finding.rule, finding.line, finding.suggestion) == ("misspelled-macro", 2, meant)
    assert fixed(tmp_path, guard(condition)) == guard(condition)["a.cu"]


@pytest.mark.parametrize("name", ["CUDNN_VERSION", "CUB_VERSION", "ROCR_VERSION", "__CUDA_ARCH_LIST__", "CUDA_FAST"])
def test_other_macros(tmp_path, name):
    assert findings(tmp_path, guard(f"{name} > 2")) == []


@pytest.mark.parametrize(
    "other", [{"b.h": "#define CUDA_ARCH 800\n"}, {"setup.py": 'flags = [f"-DCUDA_ARCH={arch}"]\n'}]
)
def test_the_project_defines_it(tmp_path, other):
    assert findings(tmp_path, guard("CUDA_ARCH >= 800") | other) == []
