import random
import subprocess

import pytest

from crosswarp.catalog import names
from crosswarp.catalog.names import NameKind, Product
from tests.records.support import needs_nvcc
from tests.rules.availability.support import CUDA, found, kinds

TORCH = 'support: {cuda: ">=12.0", torch: ">=2.4"}\n'
ROCM = 'support: {rocm: ">=6.1"}\nhipify: false\n'
SUM = "auto add = cub::Sum();\n"


def test_a_removed_name_comes_with_its_guard_and_a_row(tmp_path):
    (finding,) = found(tmp_path, "int x;\n" + SUM)
    assert (finding.kind, finding.line) == ("hazard", 2)
    assert finding.message == "`cub::Sum` was removed in CUDA 13.0, which you support"
    assert "`#if CUDART_VERSION < 13000`" in finding.suggestion
    assert "crosswarp run --row '{cuda: 13.0" in finding.suggestion


@pytest.mark.parametrize(
    ("source", "matrix", "message"),
    [
        ("#include <cuda_fp4.h>", CUDA, "<cuda_fp4.h> needs CUDA 12.8"),
        ("#if CUDA_VERSION >= 12000\n__nv_fp4_e2m1 x;\n#endif", CUDA, "compiled on CUDA 12.0 to 12.6"),
        ("CUtensorMap map;", CUDA, "`CUtensorMap` needs CUDA 12.0"),
        ("void f() { cuCtxCreate(&c, 0, d); }", CUDA, "doesn't take 3 arguments in CUDA 13.0"),
        ("void f() { cuCtxCreate(&c, nullptr, 0, d); }", CUDA, "doesn't take 4 arguments in CUDA 11.8 to 12.9"),
        ("int f(const cudaDeviceProp& p) { return p.clockRate; }", CUDA, "`cudaDeviceProp::clockRate` was removed"),
        ("int f() { return at::cuda::getCurrentDeviceProperties()->clockRate; }", CUDA, "clockRate` was removed"),
        ("using namespace cub;\nSum add;", CUDA, "`cub::Sum` was removed"),
        ("namespace c = ::cub;\nc :: Sum add;", CUDA, "`cub::Sum` was removed"),
        ("#define ADD ::cub::Sum()\nauto add = ADD;", CUDA, "`cub::Sum` was removed"),
        ("template <class T> void f(T t) { g(t, cub::Sum()); }", CUDA, "`cub::Sum` was removed"),
        ("auto f() { return ::cub::Sum(); }", CUDA, "`cub::Sum` was removed"),
        ("void f() { return ::cuCtxCreate(&c, 0, d); }", CUDA, "3 arguments"),
        ("#include <vector>\n#ifndef A_H\n#define A_H\n" + SUM + "#endif", CUDA, "`cub::Sum` was removed"),
        ("#if !defined(__CUDACC_RTC__) && !defined(_MSC_VER)\n" + SUM + "#endif", CUDA, "`cub::Sum` was removed"),
        ("#define CHECK(x) check(x, #x)\nint a = CHECK(cudaThreadSynchronize());", CUDA, "was removed"),
        ("#define MY_DISPATCH(T, ...) AT_DISPATCH_ALL_TYPES(T, __VA_ARGS__)\nMY_DISPATCH(x.type(), f);", TORCH, "2.6"),
        ("PFN_cuTensorMapEncodeTiled encode;", CUDA, "is not in CUDA 11.8 and 13.0"),
        ("texture<float, 2> image;", CUDA, "was removed in CUDA 12.0"),
        ("void f(cudaLaunchAttribute a) { a.val.preferredClusterDim.x = 2; }", CUDA, "needs CUDA 12.8"),
        ("void f() {\n#if CUDART_VERSION >= 11000\ncudaThreadSynchronize();\n#endif\n}", CUDA, "was removed"),
        ("auto x = torch::linalg::solve(a, b, true);", TORCH, "`torch::linalg::solve` was removed in torch 2.6"),
        ("auto n = aoti_torch_dtype_element_size(type);", TORCH, "needs torch 2.8"),
        ({"a.C": SUM}, CUDA, "`cub::Sum` was removed"),
        ({"a.cu": "gpuProp p; int a = p.clockRate;", "b.h": "#define gpuProp cudaDeviceProp"}, CUDA, "was removed"),
        ("#if CUBLAS_VERSION <= 11402\n#else\nauto a = CUBLASLT_MATMUL_PREF_EPILOGUE_MASK;\n#endif", CUDA, "12.0"),
        ("#if CUB_VERSION >= 200000\n" + SUM + "#endif", CUDA, "`cub::Sum` was removed"),
        (
            {
                "a.cu": "#include <b.h>\n#if MY_CUDA >= 3000\n" + SUM + "#endif",
                "lib/b.h": "#ifdef PRETEND\n#define MY_CUDA PRETEND\n#else\n#define MY_CUDA CUDA_VERSION\n#endif",
            },
            CUDA,
            "`cub::Sum` was removed",
        ),
        ("#ifdef MY_USE_CUDA\n" + SUM + "#endif", CUDA, "`cub::Sum` was removed"),
        ("#ifdef USE_ROCM\n#define CUtensorMap int\n#endif\nCUtensorMap map;", CUDA, "needs CUDA 12.0"),
        ("#if HIP_VERSION >= 60200000\n__hip_fp8_e5m2 x;\n#endif", ROCM, "ROCm 6.2, which you support"),
        ("#include <torch/csrc/stable/library.h>", TORCH, "needs torch 2.7"),
        ('void f() { AT_DISPATCH_FLOATING_TYPES(x.type(), "f", [&] { g(); }); }', TORCH, "from torch 2.6"),
        ("void f() { cub::DeviceScan::ExclusiveSum(t, n, a, b, 4, stream, false); }", CUDA, "debug_synchronous"),
        ("void f() { cudaMemAdvise(p, n, advice, device); }", CUDA, "a device's number"),
        ("void f() { cudaMemPrefetchAsync(p, n, 0, stream); }", CUDA, "a device's number"),
    ],
)
def test_hazards(tmp_path, source, matrix, message):
    (finding,) = found(tmp_path, source, matrix)
    assert finding.kind == "hazard"
    assert message in finding.message


@pytest.mark.parametrize(
    "files",
    [
        "#if CUDA_VERSION < 13000\n" + SUM + "#endif",
        "#if CUDA_VERSION >= 13000\n#else\n" + SUM + "#endif",
        "#if __CUDACC_VER_MAJOR__ <= 12\n" + SUM + "#endif",
        "#if CUB_VERSION < 300000\n" + SUM + "#endif",
        "#if CUDART_VERSION < 13000\n#define OLD 1\n#endif\n#ifdef OLD\n" + SUM + "#endif",
        "#if __has_include(<cuda_fp4.h>)\n#include <cuda_fp4.h>\n#endif",
        "#if __CUDA_ARCH__ >= 1000\n__nv_fp4_e2m1 x;\n#endif",  # no older toolkit has such an arch
        '// cub::Sum\nconst char* name = "cub::Sum";',
        "struct Sum {}; Sum a; mine::Sum b; mine::cub::Sum c; // cub",
        "#define ADD cub::Sum()",
        "#if CUBLAS_VERSION >= 120800\nauto a = CUBLASLT_MATMUL_DESC_A_SCALE_MODE;\n#endif",
        "#if CUBLAS_VER_MAJOR < 12\nauto a = CUBLASLT_MATMUL_PREF_EPILOGUE_MASK;\n#endif",
        {"include/cuda.h": "// Copyright 2023 NVIDIA Corporation\nCUtensorMap* a;"},
        "enum Mine { " + "padding, " * 50 + "cudaDevAttrMemoryPoolSupportedHandleTypes, cudaCSV, last };",
        "int f() { return texture.width + surface(1); }",
        "#if CUDART_VERSION < 13000\ntypedef struct { double x; } double4_16a;\n#endif\ndouble4_16a a;",
        "#if CUDART_VERSION < 13000\nstruct alignas(32) double4_32a { double x; };\n#endif\ndouble4_32a a;",
        "#if CUDART_VERSION < 12080\nconstexpr int CUDA_R_8F_UE8M0 = 30, CUDA_R_6F_E2M3 = 31;\n#endif",
        "struct Info { int clockRate; }; cudaDeviceProp p; int f() { return infos[0].clockRate; }",
        "using namespace cub;\ntemplate <class Max> float f(Max m, float Sum) { return m(Sum, 0); }",
        "#if TORCH_VERSION_MINOR >= 7\n#include <torch/csrc/stable/library.h>\n#endif",
        "#ifdef __CUDACC_RTC__\n" + SUM + "#endif",
        "struct Info { int clockRate; }; int f(Info i, cudaDeviceProp p) { return i.clockRate; }",
        "#if CUDA_VERSION < 12000\nstruct CUtensorMap {};\n#endif\nCUtensorMap map;",
        {"a.cu": '#include "shim.h"\n' + SUM, "shim.h": "namespace cub { struct Sum {}; }"},
        {"a.cu": SUM, "third/cub/cub.cuh": ""},
        {"a.cu": "#include <cuda_fp4.h>", "compat/cuda_fp4.h": ""},
        {"a.cu": '#if CUDART_VERSION < 13000\n#include "b.h"\n#endif', "b.h": '#include "c.h"', "c.h": SUM},
        "#define ARGUMENTS &c, 0\n#if CUDA_VERSION < 13000\nvoid f() { cuCtxCreate(ARGUMENTS, d); }\n#endif",
        "#if CUDA_VERSION < 13000\nvoid f() { cuCtxCreate(&c, get<int, 2>(), d); }\n#endif",
        "void f() { cub::DeviceReduce::Reduce(t, n, a, b, 4, both, true); }",
    ],
)
def test_no_supported_build_lacks_it(tmp_path, files):
    assert found(tmp_path, files) == []


@pytest.mark.parametrize(
    ("files", "matrix"),
    [
        (SUM, "{}\n"),
        ("#ifdef FANCY\n" + SUM + "#endif", CUDA),
        ({"unused.h": SUM}, CUDA),
        ("#define LOAD(h, n) dlsym(h, #n)\nauto f = LOAD(library, cudaThreadSynchronize);", CUDA),
        ("#define IF_NEW(...)\nIF_NEW(int a = g(CUDA_R_4F_E2M1);)", CUDA),
        ({"a.cu": "int a = cudaThreadSynchronize();", "Makefile": "FLAGS = -DcudaThreadSynchronize=wait"}, CUDA),
        ({"old.cu": SUM, "setup.py": 'if cuda_version < 13:\n    sources += [\n        "old.cu",\n    ]\n'}, CUDA),
        ({"old/a.cu": SUM, "CMakeLists.txt": "if(CUDA_VERSION LESS 13)\nadd_subdirectory(old)\nendif()\n"}, CUDA),
        ({"a.cu": SUM, "CMakeLists.txt": "FetchContent_Declare(c GIT_REPOSITORY https://x/NVIDIA/cccl)"}, CUDA),
        ("template <class T> __device__ T f(T x) { return __nv_cvt_float_to_fp4(x, a, b); }", CUDA),
    ],
)
def test_a_note_where_no_build_may_meet_it(tmp_path, files, matrix):
    assert kinds(tmp_path, files, matrix) == ["note"]


def test_rocm_counts_for_a_cuda_file_unless_the_build_gives_it_other_sources(tmp_path):
    matrix = 'support: {cuda: ">=12.0", rocm: ">=6.1"}\nhipify: torch\n'
    kernel = {"a.cu": "__device__ int f(int x) { return __shfl_sync(~0ull, x, 0); }"}
    assert kinds(tmp_path, kernel, matrix) == ["hazard"]
    assert kinds(tmp_path, kernel | {"setup.py": 'if not is_rocm:\n    sources += ["a.cu"]\n'}, matrix) == ["note"]


def test_a_declaration_in_another_source_is_out_of_sight(tmp_path):
    files = {"a.cu": "CUtensorMap map;", "b.cu": "struct CUtensorMap {};"}
    assert kinds(tmp_path, files) == ["hazard"]
    assert kinds(tmp_path, files | {"a.cu": '#include "b.cu"\nCUtensorMap map;'}) == []


def test_a_shim_counts_only_for_the_sources_that_include_it(tmp_path):
    use = "int a = cudaThreadSynchronize();"
    files = {"a.cu": f'#include "shim.h"\n{use}', "b.cu": use, "shim.h": "#define cudaThreadSynchronize wait"}
    assert [finding.path for finding in found(tmp_path, files)] == ["b.cu"]
    assert found(tmp_path, files | {"Makefile": "FLAGS = -include shim.h"}) == []


def test_a_guard_for_torch_names_its_header(tmp_path):
    (finding,) = found(tmp_path, "#include <torch/csrc/stable/library.h>", TORCH)
    assert ">= 207`, after `#include <torch/version.h>`" in finding.suggestion


def test_a_header_is_judged_where_it_is_included(tmp_path):
    files = {"a.cu": '#if CUDART_VERSION >= 12040\n#include "b.h"\n#endif', "b.h": "__nv_fp4_e2m1 x;"}
    (finding,) = found(tmp_path, files)
    assert (finding.path, finding.kind, "CUDA 12.4 to 12.6" in finding.message) == ("b.h", "hazard", True)


def test_a_name_is_reported_again_only_if_it_breaks_more(tmp_path):
    use = "__nv_fp4_e2m1 x;\n"
    source = f"#if CUDART_VERSION >= 12040\n{use}{use}#endif\n{use}{use}"
    assert [finding.line for finding in found(tmp_path, source)] == [2, 5]


def test_a_downstream_build_counts(tmp_path):
    matrix = 'support: {cuda: ">=12.0,<13"}\n'
    assert found(tmp_path, SUM, matrix) == []
    assert kinds(tmp_path, SUM, matrix + 'downstream: {next: {cuda: "13.0"}}\n') == ["hazard"]


@pytest.mark.parametrize("product", list(Product))
def test_the_suggested_guard_silences_the_finding(tmp_path, product):
    matrix = 'support: {cuda: ">=11.8", torch: ">=2.4"}\n'
    if product is Product.ROCM:
        matrix = 'support: {rocm: ">=6.0"}\n'
    headers = [name for name in names.every_name(product) if name.kind is NameKind.HEADER and name.lacking]
    for name in random.Random(1).sample(headers, 10):
        line = f"#include <{name.name}>\n"
        (finding,) = found(tmp_path, line, matrix)
        guard = finding.suggestion.partition("`#if ")[2].partition("`")[0]
        assert found(tmp_path, f"#if {guard}\n{line}#endif\n", matrix) == []
        assert kinds(tmp_path, f"#if !({guard})\n{line}#endif\n", matrix) == ["hazard"]


@needs_nvcc
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "cub::DeviceScan::ExclusiveSum(p, n, p, p, 4, stream, false)",
            "cub::DeviceScan::ExclusiveSum(p, n, p, p, 4, stream)",
        ),
        (
            "cudaMemAdvise(p, n, cudaMemAdviseSetReadMostly, 0)",
            "cudaMemAdvise(p, n, cudaMemAdviseSetReadMostly, location)",
        ),
        ("cudaMemPrefetchAsync(p, n, 1, stream)", "cudaMemPrefetchAsync(p, n, location, 0, stream)"),
    ],
)
def test_cuda_13_refuses_the_changed_calls(project, old, new):
    head = "#include <cub/device/device_scan.cuh>\n" if "cub" in old else ""
    head += "void f(int* p, size_t n, cudaStream_t stream, cudaMemLocation location) {\n"
    project.write({"a.cu": f"{head}{new};\n{old};\n}}\n", "matrix.yaml": 'support: {cuda: "13.0"}\n'})
    line = head.count("\n") + 2
    done = subprocess.run(["nvcc", "-ptx", "a.cu"], cwd=project.root, capture_output=True, text=True, check=False)
    cause = project.crosswarp("explain", "-", "--format", "json", stdin=done.stderr).json["cause"]
    assert (cause["line"], cause["hint"].startswith("From CUDA 13.0")) == (line, True)
    assert [each["line"] for each in project.crosswarp("lint", "--format", "json").json["findings"]] == [line]
