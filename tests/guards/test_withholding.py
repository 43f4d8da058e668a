"""An edit is withheld, with the reason, where the project shows that a file is built in another way."""

import os

import pytest

from crosswarp.guards.diff import unified
from crosswarp.guards.fix import fix
from tests.guards.support import load

MATRIX = 'support: {cuda: ">=12.0", cpu: true}\n'
NVCC = "#if __CUDACC_VER_MAJOR__ >= 11\nint a;\n#else\nint b;\n#endif\n"
RUNTIME = "#if CUDART_VERSION >= 11000\nint a;\n#else\nint b;\n#endif\n"
OLD = "#include <outside.h>\n#if defined(CUDA_VERSION) && CUDA_VERSION < 11000\nint a;\n#endif\n"
ZERO = "#define CUDA_VERSION 0\n"
FLAGS = ("guards", "--fix", "--support", "cuda>=12.0", "--support", "rocm=none")


@pytest.mark.parametrize(
    ("guard", "others", "reason"),
    [
        (NVCC, {"CMakeLists.txt": "set(K k.cu)\nset_source_files_properties(${K}\n PROPERTIES LANGUAGE CXX)"}, "C++"),
        (NVCC, {"Makefile": "%.o: %.cu\n\t$(CXX) -x c++ -c $<\n"}, "Makefile:2"),
        (NVCC, {"setup.py": 'flags = ["-x", "c++"]\n'}, "setup.py:1"),
        (NVCC, {"build.sh": "cp k.cu k.cpp\n"}, "copy"),
        (NVCC, {"build.sh": "clang++ --cuda-gpu-arch=sm_80 k.cu\n"}, "clang"),
        (RUNTIME, {"run.py": 'cupy.RawModule(code=open("k.cu").read())\n'}, "NVRTC"),
        (RUNTIME, {"jit.cu": '#ifdef __CUDACC_RTC__\n#endif\n#include "k.cu"\n'}, None),
        (OLD, {"Makefile": "CXXFLAGS += -DCUDA_VERSION=0\n"}, "sets CUDA_VERSION"),
        (OLD, {"setup.py": 'Extension(define_macros=[("CUDA_VERSION", "0")])\n'}, "setup.py:1"),
        (OLD, {"BUILD": 'cc_library(\n defines = [\n "CUDA_VERSION=0",\n])\n'}, "BUILD:3"),
        (OLD, {"ci.yaml": "env: {CXXFLAGS: -DCUDA_VERSION=$V}\n"}, "ci.yaml:1"),
        (OLD, {"meson.build": "conf.set('CUDA_VERSION', 0)\n"}, "meson.build:1"),
        (OLD, {"config.in": "#cmakedefine CUDA_VERSION @V@\n"}, "config.in:1"),
        ('#include "a.h"\n' + OLD, {"a.h": '#include "b.h"\n', "b.h": "\0" + ZERO}, "b.h is unreadable"),
    ],
)
def test_the_branch_stays(tmp_path, guard, others, reason):
    fixes = fix(load(tmp_path, {"k.cu": guard, **others}, MATRIX))
    if reason is None:  # an included file has every pass already, so its test is only reworded
        assert b"int b;" in fixes.files["k.cu"].new
        return
    assert not fixes.files
    (kept,) = (finding for finding in fixes.left if finding.kind == "kept")
    assert reason in kept.message


@pytest.mark.parametrize(
    "others",
    [
        {"build.sh": "cmake -DCUDA_VERSION=${V} .\nc++ -x c++ -E /dev/null\n# -DCUDA_VERSION=0\n"},
        {"CMakeLists.txt": "set_source_files_properties(other.cu PROPERTIES LANGUAGE CXX)\nadd_library(k k.cu)"},
        {"Makefile": "FLAGS = -DUSE_ROCM -DROCM_VERSION=$(V) -DCUDA_VERSION=12040\n"},
        {"CMakeLists.txt": "set_property(TARGET k PROPERTY LINKER_LANGUAGE C)"},
        {"other.cu": "#ifdef __CUDACC_RTC__\n#endif\n", "unused.h": "\0"},
    ],
)
def test_ordinary_projects_keep_their_fixes(tmp_path, others):
    fixes = fix(load(tmp_path, {"k.cu": NVCC + OLD, **others}, MATRIX))
    assert fixes.files["k.cu"].new == b"int a;\n#include <outside.h>\n"


@pytest.mark.parametrize(
    ("text", "header", "content"),
    [
        ('#include "config.h"\n' + OLD, "build/gen/config.h", ZERO),
        ("#include <cuda.h>\n" + RUNTIME.replace("CUDART", "CUDA"), "build/cuda.h", "\n"),
    ],
)
def test_ignored_headers(project, text, header, content):
    project.write({".gitignore": "build\n", "k.cpp": text, header: content})
    assert header in project.crosswarp(*FLAGS).out
    assert (project.root / "k.cpp").read_text() == text


@pytest.mark.parametrize("sign", ["__CUDACC_RTC__", "__HIPCC_RTC__", "__HIP_PLATFORM_NVIDIA__"])
def test_headers_of_a_file_for_another_compiler(tmp_path, sign):
    header = "#include <hip/hip_runtime.h>\n#if HIP_VERSION >= 50000000\nint a;\n#endif\n"
    files = {"a.h": header, "jit.hip": f'#ifdef {sign}\n#endif\n#include "a.h"\n'}
    fixes = fix(load(tmp_path, files, 'support: {rocm: ">=6.2"}'))
    assert not fixes.files
    assert "jit.hip includes the file" in fixes.left[0].message


@pytest.mark.parametrize(("link", "reason"), [(os.symlink, "is a link"), (os.link, "hard links")])
def test_links(project, link, reason):
    project.write({"k.cu": NVCC})
    link(project.root / "k.cu", project.root / "k.cpp")
    assert reason in project.crosswarp(*FLAGS).out
    assert (project.root / "k.cu").read_text() == NVCC


@pytest.mark.parametrize("broken", ["config", "index"])
def test_nothing_is_edited_where_git_fails(project, broken):
    project.write({".gitignore": "build\n", "build/k.cu": NVCC})
    (project.root / ".git" / broken).write_text("[broken")
    assert "git can't say" in project.crosswarp(*FLAGS).out
    assert (project.root / "build/k.cu").read_text() == NVCC


@pytest.mark.parametrize(
    "text", [NVCC, ("x;\n" * 9 + NVCC + "y;\n" + NVCC) * 3 + "z;", OLD, NVCC.replace("\n", "\r\n")]
)
def test_the_diff_makes_the_same_file_as_the_fix(project, text):
    project.write({"k.cu": text.encode()})
    (rewrite,) = fix(load(project.root, {}, MATRIX)).files.values()
    project.write({"patch": b"".join(unified("k.cu", *rewrite))}).git("apply", "patch")
    assert (project.root / "k.cu").read_bytes() == rewrite.new
