import ast
import os
import re
from pathlib import Path

import pytest

from crosswarp.audit.libraries import read_libraries
from crosswarp.audit.mangling import has_old_string
from crosswarp.audit.model import Library
from crosswarp.audit.rules import Expectation, audit
from crosswarp.audit.symbols import check_symbols
from crosswarp.errors import UnavailableError
from crosswarp.inside import loader_probe as probe_module
from tests.audit.builds import compile_library, probe, said, wheel

pytestmark = pytest.mark.toolchain

CALLER = "namespace ops { int gemm(int); }\nint f() { return ops::gemm(1); }\n"
DEFINITION = "namespace ops { int gemm(int x) { return x; } }\n"
PASSES_A_STRING = """#include <string>
namespace c10 { struct Device { Device(const std::string&); }; }
void f() { c10::Device device("cpu"); }
"""


def linking(folder, name):
    return f"-L{folder}", "-Wl,--no-as-needed", f"-l:{name}"


@pytest.mark.parametrize("how", [None, probe])
def test_an_op_left_out_of_the_source_list(tmp_path, how):
    library = compile_library(tmp_path / "a.so", CALLER)
    (found,) = audit([library], Expectation(), how)
    assert (found.kind, found.rule) == ("wrong", "undefined-symbol")
    assert "ops::gemm" in found.message
    assert said([compile_library(tmp_path / "b.so", CALLER + DEFINITION)], probe=how) == []
    other = compile_library(tmp_path / "c.so", DEFINITION)
    assert said([wheel(tmp_path / "a.whl", library, other)], probe=how) == ["unchecked undefined-symbol"]
    linked = compile_library(tmp_path / "d.so", CALLER, *linking(tmp_path, "c.so"))
    assert said([wheel(tmp_path / "a.whl", linked, other)], probe=how) == []
    assert said([library], probe=how, provided=("*gemm*",)) == []


@pytest.mark.parametrize("how", [None, probe])
def test_what_python_provides_and_what_is_optional(tmp_path, how):
    source = """extern "C" { void* PyLong_FromLong(long); void* dlopen(const char*, int); }
    __attribute__((weak)) void hook();
    void f() { PyLong_FromLong(1); dlopen("", 1); hook(); }"""
    assert said([compile_library(tmp_path / "a.so", source, "-nostdlib")], probe=how) == []


def test_a_module_for_another_python_is_not_judged_by_this_one(tmp_path):
    source = 'extern "C" void PyLong_Later();\nvoid f() { PyLong_Later(); }'
    assert said([compile_library(tmp_path / "a.cpython-399-linux.so", source)], probe=probe) == []
    assert said([compile_library(tmp_path / "a.abi3.so", source)], probe=probe) == ["wrong undefined-symbol"]


def test_a_dependency_is_looked_into_or_reported_as_unseen(tmp_path):
    def there(script):
        return probe(script, os.environ | {"LD_LIBRARY_PATH": str(tmp_path)})

    compile_library(tmp_path / "libdep.so", DEFINITION)
    library = compile_library(tmp_path / "a.so", CALLER, *linking(tmp_path, "libdep.so"))
    assert said([library]) == said([library], probe=probe) == ["unchecked undefined-symbol"]
    assert said([library], probe=there) == []
    compile_library(tmp_path / "libdep.so", "")
    assert said([library], probe=there) == ["wrong undefined-symbol"]


def test_a_library_that_the_wheel_left_behind(tmp_path):
    compile_library(tmp_path / "libdep.so", "")
    library = compile_library(tmp_path / "a.so", "", *linking(tmp_path, "libdep.so"))
    assert said([library], probe=probe) == ["unchecked missing-library"]
    assert said([wheel(tmp_path / "a.whl", library, tmp_path / "libdep.so")], probe=probe) == []


def test_a_missing_driver_excuses_only_its_own_symbols(tmp_path):
    compile_library(tmp_path / "libcuda.so.0", "")
    source = CALLER + 'extern "C" int cuInit(int);\nint g() { return cuInit(0); }'
    library = compile_library(tmp_path / "a.so", source, *linking(tmp_path, "libcuda.so.0"))
    assert said([library], probe=probe) == ["wrong undefined-symbol", "unchecked undefined-symbol"]


def test_the_abi_of_a_real_torch(tmp_path):
    torch = pytest.importorskip("torch")
    link = linking(Path(torch.__file__).parent / "lib", "libc10.so")
    abi = int(torch.compiled_with_cxx11_abi())
    same = compile_library(tmp_path / "a.so", PASSES_A_STRING, f"-D_GLIBCXX_USE_CXX11_ABI={abi}", *link)
    other = compile_library(tmp_path / "b.so", PASSES_A_STRING, f"-D_GLIBCXX_USE_CXX11_ABI={1 - abi}", *link)
    assert said([same], probe=probe) == []
    assert said([other], probe=probe) == ["wrong torch-abi", "wrong undefined-symbol"]
    assert said([other]) == ["unchecked torch-abi", "unchecked undefined-symbol"]
    assert "wrong undefined-symbol" in said([compile_library(tmp_path / "c.so", CALLER, *link)])


@pytest.mark.parametrize(
    ("runtime", "cuda", "hip", "expected"),
    [
        ("libcudart.so.12", "12.8", None, []),
        ("libcudart.so.11.0", "12.8", None, ["wrong torch-toolkit"]),
        ("libcudart.so.12", None, "6.4.4", ["wrong torch-toolkit"]),
        ("libcudart.so.12", None, None, ["unchecked torch-toolkit"]),
        ("libamdhip64.so.6", None, "6.4.4", []),
        ("libamdhip64.so.6", None, "7.0.1", ["wrong torch-toolkit"]),
    ],
)
def test_the_toolkit_of_torch(tmp_path, runtime, cuda, hip, expected):
    (tmp_path / "torch.py").write_text(
        f"__version__ = '2.8'\nclass version: cuda, hip = {cuda!r}, {hip!r}\ndef compiled_with_cxx11_abi(): return True"
    )
    for name in (runtime, "libc10.so"):
        compile_library(tmp_path / name, "")
    library = compile_library(tmp_path / "a.so", "", *linking(tmp_path, runtime), "-l:libc10.so")
    env = dict.fromkeys(["PYTHONPATH", "LD_LIBRARY_PATH"], str(tmp_path))
    assert said([library], probe=lambda script: probe(script, env)) == expected


@pytest.mark.parametrize(
    ("symbol", "old"),
    [("_ZN3c106DeviceC1ERKSs", True), ("_ZN2at4_ops6SsimOp4callEv", False), ("_ZN3c101fILi16EEEvS1_RKSs", True)],
)
def test_the_old_string_is_told_from_a_name(symbol, old):
    assert has_old_string(symbol) is old


def test_a_probe_that_fails_is_no_pass(tmp_path):
    with pytest.raises(UnavailableError, match="python: not found"):
        said([compile_library(tmp_path / "a.so", CALLER)], probe=lambda _: "sh: python: not found")


def test_the_probe_is_python_3_9():
    assert ast.parse(Path(probe_module.__file__).read_text(encoding="utf-8"), feature_version=(3, 9)).body


def test_an_op_listed_in_the_wrong_extension_module(tmp_path):
    module = compile_library(tmp_path / "_moe.abi3.so", DEFINITION + 'extern "C" void PyInit__moe() {}')
    caller = compile_library(tmp_path / "_C.abi3.so", CALLER)
    assert said([wheel(tmp_path / "a.whl", caller, module)]) == ["wrong undefined-symbol"]
    linked = compile_library(caller, CALLER, *linking(tmp_path, module.name))
    assert said([wheel(tmp_path / "a.whl", linked, module)]) == []


@pytest.mark.parametrize(
    "source",
    [
        "struct S {}; int operator<<(int, S); int f() { return 1 << S(); }",
        "struct S { S& operator+=(int); operator bool() const; }; bool f(S s) { return s += 1; }",
        "struct S { void g() volatile; }; void f(S s) { s.g(); }",
        "struct B { virtual void g(); int x; }; struct S : virtual B { void g(); }; struct D : S { D(); }; D::D() {}",
        "extern thread_local int x; int f() { return x; }",
        "struct S { virtual ~S(); }; void f() { throw (S*)0; }",
    ],
)
def test_every_form_of_a_name_is_known_by_its_namespace(tmp_path, source):
    theirs = compile_library(tmp_path / "a.so", f"namespace c10 {{ {source} }}")
    assert said([theirs]) == ["unchecked torch-abi", "unchecked undefined-symbol"]
    ours = compile_library(tmp_path / "b.so", f"namespace c10x {{ {source} }}")
    assert said([ours]) == ["wrong undefined-symbol"]


def test_all_that_a_real_c10_exports_is_known_as_torchs():
    torch = pytest.importorskip("torch")
    (c10,) = read_libraries(Path(torch.__file__).parent / "lib/libc10.so")
    # Every library makes its own copy of a function type's type_info.
    names = [name for name in c10.exports if not re.match("_ZT[IS]P?(Do)?F", name)]
    user = Library(name="a.so", needed=("libc10.so",), imports=dict.fromkeys(names))
    assert [found.kind for found in check_symbols(user, [user], (), None)] == ["unchecked"]


def test_a_version_that_the_environment_lacks(tmp_path):
    def there(script):
        return probe(script, os.environ | {"LD_LIBRARY_PATH": str(tmp_path)})

    def dependency(version):
        (tmp_path / "map").write_text(f"{version} {{ global: *; }};")
        compile_library(tmp_path / "libdep.so", DEFINITION, f"-Wl,--version-script={tmp_path}/map")

    dependency("DEP_2")
    library = compile_library(tmp_path / "a.so", CALLER, *linking(tmp_path, "libdep.so"))
    assert said([library], probe=there) == []
    dependency("DEP_1")
    assert said([library], probe=there) == ["wrong undefined-symbol"]
