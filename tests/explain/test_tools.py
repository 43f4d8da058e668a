"""Logs from the tools on this machine."""

import shlex
import shutil
import subprocess
import sys

import pytest

from crosswarp.explain.reader import explain
from tests.explain.programs import SHARED

PYTHON = shlex.quote(sys.executable)
CMAKE = "cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\n"
LIBRARY = CMAKE + "add_library(p SHARED k.cpp)\n"


@pytest.fixture
def run(tmp_path):
    """Runs a command on a project, and explains its output."""

    def run(command, files, needs=()):
        for tool in needs:
            if not shutil.which(tool):
                pytest.skip(f"needs {tool}")
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        with (tmp_path / "log").open("wb") as log:
            subprocess.run(["bash", "-c", command], cwd=tmp_path, stdout=log, stderr=log, check=False)
        return explain(tmp_path / "log", list(files), tmp_path)

    return run


def summary(cause):
    return cause.kind, cause.rule, cause.file, cause.line


@pytest.mark.toolchain
def test_through_pip_cmake_and_ninja(run):
    pytest.importorskip("scikit_build_core")
    backend = '[build-system]\nrequires=[]\nbuild-backend="scikit_build_core.build"\n[project]\nname="p"\nversion="1"\n'
    files = {"ext/pyproject.toml": backend, "ext/CMakeLists.txt": LIBRARY, "other/k.cpp": ""}
    command = f"{PYTHON} -m pip wheel -v --no-index --no-deps --no-build-isolation ./ext"
    cause = run(command, files | {"ext/k.cpp": "\nint f() { return CUBLAS_DEFAULT_MATH; }"}, ["cmake", "g++"])
    assert summary(cause) == ("compile", "undeclared", "ext/k.cpp", 2)
    assert "hipify" in cause.hint
    assert run(command, files | {"ext/k.cpp": "#warning error: none\nint f() { return 0; }"}) is None


@pytest.mark.toolchain
@pytest.mark.parametrize(
    ("lists", "flags", "expected"),
    [
        (CMAKE + "add_library(p gone.cpp)", "", ("compile", "missing-source", "ext/CMakeLists.txt", 3)),
        (CMAKE + "frobnicate()", "", ("compile", "cmake", "ext/CMakeLists.txt", 3)),
        (CMAKE + "find_package(Nowhere REQUIRED)", "", ("toolchain", "missing-package", "ext/CMakeLists.txt", 3)),
        (CMAKE + "find_package(ZLIB 99 REQUIRED)", "", ("toolchain", "missing-package", "ext/CMakeLists.txt", 3)),
        (CMAKE, "-DCMAKE_CXX_COMPILER=/no/c++", ("toolchain", "missing-toolkit", "ext/CMakeLists.txt", 2)),
        (CMAKE, "-DCMAKE_CXX_FLAGS=-fnothing", ("toolchain", "unknown-flag", "ext/CMakeLists.txt", 2)),
        (CMAKE + "add_executable(p k.cpp)", "", ("link", "undefined-symbol", "ext/k.cpp", None)),
        (CMAKE + "add_executable(p k.cpp)", "-DCMAKE_CXX_FLAGS=-g", ("link", "undefined-symbol", "ext/k.cpp", 2)),
    ],
)
def test_cmake(run, lists, flags, expected):
    files = {"ext/CMakeLists.txt": lists, "ext/k.cpp": "int g();\nint main() { return g(); }"}
    assert summary(run(f"cmake -S ext -B b {flags} && cmake --build b", files, ["cmake", "make", "g++"])) == expected


@pytest.mark.toolchain
def test_ninja_tells_which_file_ptxas_refused(run):
    files = {"src/k.cu": SHARED, "build.ninja": "rule c\n  command = nvcc -c $in -o $out\nbuild k.o: c src/k.cu\n"}
    assert summary(run("ninja", files, ["ninja", "nvcc"])) == ("compile", "shared-memory", "src/k.cu", None)


@pytest.mark.toolchain
@pytest.mark.parametrize(
    "command",
    [
        "g++ -c k.cpp -wrapper sh,-c,'kill -9 $$'",
        "ulimit -v 90000; g++ -O2 -c k.cpp",
        "sh -c 'kill -9 $$'; true",
        "printf 'all:\\n\\t@kill -9 $$$$' | make -f -",
        f"{PYTHON} -c 'bytes(1 << 60)'",
    ],
)
def test_memory_is_the_machines_fault(run, command):
    cause = run(command, {"k.cpp": '#include <regex>\nstd::regex r("a");'}, ["g++", "make"])
    assert (cause.kind, cause.rule) == ("infrastructure", "out-of-memory")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("echo x > /dev/full", ("infrastructure", "disk-full")),
        (f"""{PYTHON} -c 'open("/dev/full", "wb", 0).write(b"x")'""", ("infrastructure", "disk-full")),
        ("no-such-nvcc --version", ("toolchain", "missing-tool")),
        (f"{PYTHON} -m pip install --no-index no-such-package", ("toolchain", "missing-package")),
        (f"{PYTHON} -m unittest no_such_module", ("test", "exception")),
        (f"{PYTHON} -m no_such_module", ("toolchain", "missing-module")),
        (f"ulimit -c 0; {PYTHON} -X faulthandler -c 'import ctypes; ctypes.string_at(0)'", ("test", "crash")),
    ],
)
def test_commands(run, command, expected):
    assert summary(run(command, {}))[:2] == expected


@pytest.mark.toolchain
@pytest.mark.parametrize("command", ["pkg/__init__.py", "-m pytest test_a.py"])
def test_an_import_that_lacks_a_symbol(run, command):
    files = {
        "k.cpp": "int gone(); int f() { return gone(); }",
        "pkg/__init__.py": "import ctypes\nctypes.CDLL('./k.so')\n",
        "test_a.py": "import pkg",
    }
    linked = run("g++ -shared -fPIC k.cpp -Wl,-z,defs", files, ["g++"])
    cause = run(f"g++ -shared -fPIC k.cpp -o k.so && {PYTHON} {command}", files)
    assert summary(cause) == ("link", "undefined-symbol", "pkg/__init__.py", 2)
    assert cause.fingerprint == linked.fingerprint


TESTS = """import random, pytest

def test_error_is_small(): print("\\nk.cu:1:1: error: expected, and printed by a test that passes")

class TestGemm:
    @pytest.mark.parametrize("size", ["a - b", 2])
    def test_close(self, size):
        message = "No space left on device"
        assert random.random() > 1

def test_later(): raise KeyError(1)
"""


@pytest.mark.parametrize("flags", ["", "-q", "-v --color=yes", "--tb=short", "--tb=native", "-s", "-rA", "--tb=line"])
def test_pytest(run, flags):
    command = f"{PYTHON} -m pytest -p no:hypothesispytest -p no:xdist tests"
    cause = run(f"{command} {flags}", {"tests/test_a.py": TESTS})
    assert summary(cause) == ("test", "pytest", "tests/test_a.py", 9)
    assert cause.test == "tests/test_a.py::TestGemm::test_close[a - b]"
    assert cause.fingerprint == run(f"{command} --tb=no", {"tests/test_a.py": "\n" + TESTS}).fingerprint


@pytest.mark.parametrize("flags", ["-v", "-rA", "-s"])
def test_what_passing_tests_print_is_no_error(run, flags):
    assert run(f"{PYTHON} -m pytest {flags} -k small", {"test_a.py": TESTS}) is None


@pytest.mark.toolchain
def test_ctest(run):
    cause = run("ctest", {"CTestTestfile.cmake": "add_test(fine true)\nadd_test(gemm false)\n"}, ["ctest"])
    assert (cause.kind, cause.test) == ("test", "gemm")


def test_the_last_of_chained_exceptions(run):
    script = "try:\n    import optional\nexcept ImportError:\n    raise ValueError('no backend')\n"
    cause = run(f"{PYTHON} a.py", {"a.py": script})
    assert (cause.message, cause.file, cause.line) == ("ValueError: no backend", "a.py", 4)


def test_a_syntax_error(run):
    assert summary(run(f"{PYTHON} a.py", {"a.py": "\nx = = 1\n"}))[2:] == ("a.py", 2)


KERNEL = """#include "util.cuh"
__global__ void k(int, int) {}
void f() {
#if 0
  k<<<1,
      2>>>(
      3, 4);
#endif
  int a = 1;
  int b = CUBLAS_DEFAULT_MATH;
}
"""


@pytest.mark.toolchain
@pytest.mark.parametrize(
    ("header", "place"),
    [("// cudaFree\n", ("ext/cuda/k.cu", 10)), ("// cudaFree\n\nint x = nope;\n", ("ext/cuda/util.cuh", 3))],
)
def test_back_through_hipify(run, header, place):
    pytest.importorskip("torch")
    hipify = (
        "import os; from torch.utils.hipify.hipify_python import hipify; "
        "hipify(os.getcwd(), output_directory=os.getcwd(), includes=['*'], is_pytorch_extension=True, "
        "extra_files=[os.path.abspath('ext/cuda/k.cu')], hipify_extra_files_only=True)"
    )
    files = {"ext/cuda/k.cu": KERNEL, "ext/cuda/util.cuh": header, "stub/hip/hip_runtime.h": "#define __global__\n"}
    command = f"{PYTHON} -c {shlex.quote(hipify)} && g++ -Istub -fsyntax-only -x c++ $PWD/ext/hip/k.hip"
    assert summary(run(command, files, ["g++"])) == ("compile", "undeclared", *place)


@pytest.mark.parametrize(
    ("setup", "line"),
    [("def find():\n    raise RuntimeError('no kernels')\n\nfind()\n", 2), ("import os\nx = = 1\n", 2)],
)
def test_an_exception_in_setup_py(run, setup, line):
    pytest.importorskip("setuptools")
    cause = run(f"{PYTHON} -c 'import setuptools.build_meta as m; m.build_wheel(\".\")'", {"setup.py": setup})
    assert (cause.kind, cause.file, cause.line) == ("compile", "setup.py", line)
