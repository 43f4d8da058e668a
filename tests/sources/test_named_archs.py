import pytest

from crosswarp.sources.named_archs import fixed_archs_in


@pytest.mark.parametrize(
    ("text", "fixed"),
    [
        ("-gencode=arch=compute_80,code=sm_86", {"sm_80", "sm_86"}),
        ("--offload-arch=gfx90a:xnack+", {"gfx90a"}),
        ('set(CMAKE_CUDA_ARCHITECTURES "80-real;90a")', {"sm_80", "sm_90a"}),
        ("set(CMAKE_HIP_ARCHITECTURES gfx942 gfx1100)", {"gfx942", "gfx1100"}),
        ('set(CMAKE_CUDA_ARCHITECTURES 86 CACHE STRING "")', set()),
        ("cmake -DCMAKE_CUDA_ARCHITECTURES=89", set()),
        ('os.getenv("TORCH_CUDA_ARCH_LIST", "8.0 9.0+PTX")', set()),
        ('if arch == "gfx942":', set()),
        ("set(VERSION 80)", set()),
    ],
)
def test_a_fixed_arch_is_told_from_a_mention(text, fixed):
    assert {arch.name for arch in fixed_archs_in(text)} == fixed
