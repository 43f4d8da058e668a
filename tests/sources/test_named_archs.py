import pytest

from crosswarp.sources.named_archs import archs_in, fixed_archs_in


@pytest.mark.parametrize(
    ("text", "fixed", "only_mentioned"),
    [
        ("-gencode=arch=compute_80,code=sm_86", {"sm_80", "sm_86"}, set()),
        ("--offload-arch=gfx90a:xnack+", {"gfx90a"}, set()),
        ('set(CMAKE_CUDA_ARCHITECTURES "80-real;90a")', {"sm_80", "sm_90a"}, set()),
        ("set(CMAKE_HIP_ARCHITECTURES gfx942 gfx1100)", {"gfx942", "gfx1100"}, set()),
        ('set(CMAKE_CUDA_ARCHITECTURES 86 CACHE STRING "")', set(), {"sm_86"}),
        ("cmake -DCMAKE_CUDA_ARCHITECTURES=89", set(), {"sm_89"}),
        ('os.getenv("TORCH_CUDA_ARCH_LIST", "8.0 9.0+PTX")', set(), {"sm_80", "sm_90"}),
        ('if arch == "gfx942":', set(), {"gfx942"}),
        ("set(VERSION 80)", set(), set()),
    ],
)
def test_a_fixed_arch_is_told_from_a_mention(text, fixed, only_mentioned):
    assert {arch.name for arch in fixed_archs_in(text)} == fixed
    assert {arch.name for arch in archs_in(text)} == fixed | only_mentioned
