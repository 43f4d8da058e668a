import pytest

from tests.rules.hazards.support import ROCM, hazards, rules

VARIANTS = """variants:
  - {cpu: true}
  - {cuda: 12.4, env: {NVCC_APPEND_FLAGS: --use_fast_math}}
  - {rocm: 6.4, env: {HIPFLAGS: "%s"}}
"""


def test_variants_differ(tmp_path):
    (finding,) = hazards(tmp_path, {}, VARIANTS % "-O3")
    assert (finding.path, finding.line) == ("matrix.yaml", 3)
    assert finding.message == "cuda12.4 is built with --use_fast_math, and rocm6.4 without fast math"
    assert rules(tmp_path, {}, VARIANTS % "-O3 -ffast-math") == []


@pytest.mark.parametrize(
    ("cuda", "hip", "expected"),
    [
        ("--use_fast_math", "", 1),
        ("", "-ffast-math", 1),
        ("--use_fast_math", "-ffast-math", 0),
        ("# --use_fast_math", "", 0),
    ],
)
def test_a_script_builds_both_backends(tmp_path, cuda, hip, expected):
    files = {"CMakeLists.txt": f"set(CMAKE_CUDA_FLAGS {cuda}\n)\nset(CMAKE_HIP_FLAGS {hip})\n"}
    assert len(hazards(tmp_path, files, ROCM)) == expected
    assert rules(tmp_path, files, 'support: {cuda: ">=12.0"}\n') == []


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("if rocm:\n    flags = [\n" + "        '-g',\n" * 20 + "        '-ffast-math']", ["ROCm"]),
        ("if rocm: pass\nflags = {'cxx': ['-ffast-math'], 'nvcc': ['--use_fast_math']}", ["CUDA"]),
        ("if rocm: pass\nflags = {'cxx': ['-ffast-math']}", []),
        ("if rocm: pass\ncxx_flags = ['-ffast-math']", []),
    ],
)
def test_the_compiler_named_last_gets_the_flag(tmp_path, script, expected):
    found = hazards(tmp_path, {"setup.py": f"import cuda\n{script}\n"})
    assert [finding.message.split()[0] for finding in found] == expected
