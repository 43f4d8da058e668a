"""The forms in which build scripts show that a file is built in another way, and the look-alikes that don't."""

import pytest

from crosswarp.guards.fix import fix
from tests.guards.support import load

MATRIX = 'support: {cuda: ">=12.0"}\n'
NVCC = "#if __CUDACC_VER_MAJOR__ >= 11\nint a;\n#else\nint b;\n#endif\n"
RUNTIME = "#if CUDART_VERSION >= 11000\nint a;\n#else\nint b;\n#endif\n"
OLD = "#include <outside.h>\n#if defined(CUDA_VERSION) && CUDA_VERSION < 11000\nint a;\n#endif\n"
AS_CXX = "set_source_files_properties(${S} PROPERTIES LANGUAGE CXX)\n"
AS_LANGUAGE = "set_source_files_properties(k.cu PROPERTIES LANGUAGE ${GPU})\n"
NVRTC_CALLER = '#include <nvrtc.h>\n#include "k_source.h"\n'


def why_kept(root, guard, others):
    fixes = fix(load(root, {"k.cu": guard, **others}, MATRIX))
    assert not fixes.files
    (kept,) = (finding for finding in fixes.left if finding.kind == "kept")
    return kept.message


@pytest.mark.parametrize(
    "others",
    [
        {"CMakeLists.txt": "set(S main.cpp)\ninclude(more.cmake)\n" + AS_CXX, "more.cmake": "list(APPEND S k.cu)"},
        {"CMakeLists.txt": "foreach(S IN LISTS B ITEMS a.cu)\n" + AS_CXX},
        {"CMakeLists.txt": "set_property(SOURCE a.cu ${MORE} PROPERTY LANGUAGE CXX)"},
        {"CMakeLists.txt": "target_compile_options(k PRIVATE -x c++ -include shim.h)"},
        {"CMakeLists.txt": "set(GPU CUDA)\n" + AS_LANGUAGE, "cpu.cmake": "set(GPU CXX)"},
        {"CMakeLists.txt": 'set(GPU CUDA CACHE STRING "")\n' + AS_LANGUAGE},
        {"CMakeLists.txt": "set(GPU CUDA)\n" + AS_LANGUAGE, "ci.sh": "cmake -DGPU=CXX -DCUDA_VERSION=1"},
        {"Makefile": "S = main.cpp\ninclude more.mk\napp: $(S)\n\t$(CXX) -x c++ $(S)\n"},
        {"Makefile": "NVFLAGS = -x c++ -include shim.h\n"},
        {"Makefile": "k.o: k.cu\nifdef CPU\n\t$(CXX) -x c++ main.cpp -c $<\nendif\n"},
        {"build.sh": 'g++ -x c++ main.cpp "$@"\n'},
        {"build.sh": "g++ -x c++ main.cpp $name.cu\n"},
        {"build.sh": "cat $1 | g++ -x c++ -c -\n"},
        {"ci.yaml": "steps:\n  - run: g++ -x c++ -c $FILE\n"},
        {"setup.py": 'Extension("k", ["bind.cpp"] + cu, extra_compile_args=["-x", "c++"])\n'},
    ],
)
def test_a_choice_of_language_that_may_cover_the_file(tmp_path, others):
    assert "may compile the file as C++" in why_kept(tmp_path, NVCC, others)


@pytest.mark.parametrize(
    "others",
    [
        {"BUILD": 'genrule(\n    srcs = ["k.cu"],\n    outs = ["k.cc"],\n    cmd = "cp $< $@",\n)\n'},
        {"BUILD": 'copy_file(\n    src = "k.cu",\n    out = "k.cc",\n)\n'},
        {"meson.build": "configure_file(\n  input: 'k.cu',\n  output: 'k.cpp',\n  copy: true,\n)\n"},
        {"setup.py": 'for f in glob("*.cu"):\n    to = f[:-3] + ".cpp"\n    shutil.copy(f, to)\n'},
        {"setup.py": 'names = [f.replace(".cu", ".cpp") for f in names]\n'},
        {"CMakeLists.txt": "set(o ${OUT}/${n}.cpp)\nconfigure_file(${f} ${o} COPYONLY)\n"},
        {"CMakeLists.txt": "add_custom_command(OUTPUT k.cpp COMMAND cmake -E copy k.cu k.cpp DEPENDS k.cu)\n"},
        {"Makefile": "%.cpp: %.cu\n\tcp $< $@\n"},
        {"Makefile": "COPIES = $(SOURCES:.cu=.cpp)\n"},
        {"build.sh": 'to="$name.cpp"\nln -s "$f" "$to"\n'},
        {"build.sh": "sed s/a/b/ k.cu > k.cpp\n"},
    ],
)
def test_a_copy_to_a_cxx_name(tmp_path, others):
    assert "may copy the file" in why_kept(tmp_path, NVCC, others)


@pytest.mark.parametrize(
    "others",
    [
        {"CMakeLists.txt": 'file(WRITE ${f}.cpp "#include <${f}>\\n")\n'},
        {"wrapper.cpp.in": '#include "@SOURCE@"\n'},
    ],
)
def test_a_generated_include(tmp_path, others):
    assert "may include it" in why_kept(tmp_path, NVCC, others)


@pytest.mark.parametrize(
    "others",
    [
        {"jit.py": "def load(path):\n    return cupy.RawModule(code=open(path).read())\n", "ops.py": 'load("k.cu")'},
        {"jit.py": 'cupy.RawModule(code=pkgutil.get_data("p", "k.cu").decode())\n'},
        {"main.cpp": NVRTC_CALLER, "CMakeLists.txt": "add_custom_command(COMMAND xxd -i k.cu k_source.h)"},
        {"main.cpp": NVRTC_CALLER, "CMakeLists.txt": "set(K k.cu)\nfile(READ ${K} text)"},
        {"main.cpp": NVRTC_CALLER, "Makefile": "%.h: $(DIR)/$(FILE)\n\tbin2c $< > $@\n"},
    ],
)
def test_a_file_for_nvrtc(tmp_path, others):
    assert "NVRTC" in why_kept(tmp_path, RUNTIME, others)


@pytest.mark.parametrize(
    "others",
    [
        {"Makefile": "CXX = clang++\n%.o: %.cu\n\t$(CXX) --offload-arch=$(ARCH) -c $<\n"},
        {"Makefile": "NVCC = clang++\n"},
        {"build.sh": "clang++ -c k.cu\n"},
        {"ci.yaml": "cc: [nvcc, clang++]\nrun: cmake -DCMAKE_CUDA_COMPILER=${{ matrix.cc }} .\n"},
        {"CMakeLists.txt": "set(CMAKE_CUDA_COMPILER ${CMAKE_CXX_COMPILER})"},
        {"CMakeLists.txt": 'if(NOT CMAKE_CUDA_COMPILER_ID STREQUAL "Clang")\nmessage(FATAL_ERROR no)\nendif()'},
    ],
)
def test_a_file_for_clang(tmp_path, others):
    assert "clang's CUDA mode" in why_kept(tmp_path, NVCC, others)


@pytest.mark.parametrize(
    "others",
    [
        {"BUILD": 'cc_library(\n defines = select({\n  ":cpu": ["CUDA_VERSION=0"],\n }),\n)\n'},
        {"meson.build": "conf = configuration_data({'CUDA_VERSION': 0})\n"},
        {"setup.py": 'flags = [\n    f"-D{k}={v}" for k, v in {"CUDA_VERSION": 0}.items()\n]\n'},
        {"setup.py": 'cmake_args = ["-DCMAKE_CXX_FLAGS=-O2 -DCUDA_VERSION=0"]\n'},
        {"setup.py": 'cmake_args = ["-DCMAKE_CXX_FLAGS=" + " ".join(["-DCUDA_VERSION=0"])]\n'},
        {"build.sh": 'cmake -DCMAKE_CXX_FLAGS="-O2 -DCUDA_VERSION=0"\n'},
        {"build.sh": "cmake -DCMAKE_CXX_FLAGS=-DCUDA_VERSION=0\n"},
        {"ci.yaml": 'defines: [\n  "A",\n  "CUDA_VERSION=0",\n]\n'},
    ],
)
def test_a_macro_that_the_build_sets(tmp_path, others):
    assert "sets CUDA_VERSION" in why_kept(tmp_path, OLD, others)


@pytest.mark.parametrize(
    ("makefile", "ignored"),
    [
        ("CONFIG ?= local/config.mk\ninclude $(CONFIG)\n", "local/config.mk"),
        ("-include local/*.mk\n", "local/cpu.mk"),
        ("include $(FROM_THE_USER)\n", "cpu.mk"),
    ],
)
def test_an_ignored_script_behind_a_computed_include(project, makefile, ignored):
    project.write({".gitignore": "*.mk\n", ignored: "CXXFLAGS += -DCUDA_VERSION=0\n"})
    assert f"{ignored}:1 sets" in why_kept(project.root, OLD, {"Makefile": makefile})


@pytest.mark.parametrize(
    "others",
    [
        {"Makefile": "S = k.cu a.cpp\nOBJECTS = $(patsubst %.cu,%.o,$(patsubst %.cpp,%.o,$(S))) $(S:.cpp=.o)\n"},
        {"Makefile": "install:\n\tcp *.cu *.cpp $(PREFIX)/share\n"},
        {"Makefile": "app: main.cpp k.cu\n\tnvcc $^ -o $@\n\tcp $@ bin/\n"},
        {"Makefile": "%.o: %.c\n\t$(CXX) $(CXXFLAGS) -x c++ -c $< -o $@\n"},
        {"CMakeLists.txt": 'file(COPY . DESTINATION o FILES_MATCHING PATTERN "*.cpp" PATTERN "*.cu")'},
        {"CMakeLists.txt": "configure_file(version.cpp.in ${CMAKE_BINARY_DIR}/version.cpp)\nadd_library(k k.cu)"},
        {"CMakeLists.txt": 'set(GPU CUDA)\nif(GPU STREQUAL "HIP")\nendif()\n' + AS_LANGUAGE},
        {"CMakeLists.txt": "add_extension(k LANGUAGE ${GPU} SOURCES ${SOURCES})"},
        {"CMakeLists.txt": 'if(CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA" AND CMAKE_CXX_COMPILER_ID MATCHES "Clang")'},
        {"CMakeLists.txt": 'if(CMAKE_CUDA_COMPILER_ID STREQUAL "Clang")\n message(FATAL_ERROR no)\nendif()'},
        {"format.sh": 'find . -name "*.cu" -o -name "*.cpp" | sed s/a/b/ | xargs clang-format -i\n'},
        {"build.sh": "pytest -x cuda/tests\nhipcc --offload-arch=$ARCH a.hip\nnvcc -ccbin clang++ k.cu\n"},
        {"build.sh": "cmake -DCMAKE_CXX_FLAGS=-O2 \\\n -DCUDA_VERSION=$V\n"},
        {"setup.py": 'run(["cmake", "-DCMAKE_CXX_FLAGS=-O2", f"-DCUDA_VERSION={v}"])\n'},
        {"compile_flags.txt": "-xcuda\n--cuda-gpu-arch=sm_80\n"},
        {"ops.py": 'load("k.cu")\n', "embed.sh": "xxd -i k.cu\n"},
    ],
)
def test_look_alikes_keep_their_fixes(tmp_path, others):
    fixes = fix(load(tmp_path, {"k.cu": NVCC + RUNTIME + OLD, **others}, MATRIX))
    assert fixes.files["k.cu"].new == b"int a;\nint a;\n#include <outside.h>\n"


def test_a_unity_build_shares_its_macros(tmp_path):
    others = {"all.cu": '#include "a.cu"\n#include "k.cu"\n', "a.cu": "#define CUDA_VERSION 0\n"}
    assert "a.cu:1 redefines" in why_kept(tmp_path, OLD, others)


@pytest.mark.parametrize("name", ["../outside/config.h", "linked/config.h"])
def test_a_header_outside_the_project(tmp_path, name):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/config.h").write_text("#define CUDA_VERSION 0\n")
    (tmp_path / "project").mkdir()
    (tmp_path / "project/linked").symlink_to("../outside")
    assert f"{name}, a header from outside" in why_kept(tmp_path / "project", f'#include "{name}"\n{OLD}', {})


@pytest.mark.parametrize(("folder", "makefile"), [("stubs", ""), ("cpu", "CXXFLAGS = -Icpu\n")])
def test_a_tracked_stub_header(tmp_path, folder, makefile):
    guard = "#include <cuda.h>\n" + RUNTIME.replace("CUDART", "CUDA")
    others = {f"{folder}/cuda.h": "\n", "other.cpp": f"#include <{folder}/cuda.h>\n", "Makefile": makefile}
    assert "may stand in for the toolkit's <cuda.h>" in why_kept(tmp_path, guard, others)
