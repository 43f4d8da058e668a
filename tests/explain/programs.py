"""Small broken programs, and what is wrong with each.

`python -m tests.explain.programs NAME [IMAGE]` records what a toolchain prints for them in logs/NAME.log.
"""

import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

LOGS = Path(__file__).parent / "logs"
COMPILERS = {"gcc": "g++ -x c++", "cuda": "nvcc", "rocm": "hipcc --offload-arch=gfx90a -x hip"}
HIP = "#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif\n"
SHARED = """__global__ void k(float* x) {
  __shared__ float s[40000];
  s[threadIdx.x] = *x;
  __syncthreads();
  *x = s[(int)x[1]];
}
"""
GPU = ("cuda", "rocm")


@dataclass(frozen=True)
class Program:
    source: str
    rule: str
    line: int | None
    kind: str = "compile"
    file: str | None = "src/k.cu"
    flags: str = "-c"
    only: tuple[str, ...] = tuple(COMPILERS)
    headers: dict[str, str] = field(default_factory=dict)


PROGRAMS = {
    "undeclared": Program("int f() {\n  return missing_name;\n}\n", "undeclared", 2),
    "undeclared-other": Program("int f() {\n  return other_name;\n}\n", "undeclared", 2),
    "after-warning": Program('#warning "error: not this one"\nint f() {\n  return late;\n}\n', "undeclared", 3),
    "member": Program("struct S { int a; };\nint f(S s) {\n  return s.b;\n}\n", "undeclared", 3),
    "type": Program("\nwidget_t w;\n", "undeclared", 2),
    "header": Program("\n#include <nowhere/gone.h>\n", "missing-header", 2),
    "assertion": Program('\nstatic_assert(sizeof(int) == 3, "int is odd");\n', "static-assert", 2),
    "directive": Program('\n#error "too old"\n', "error-directive", 2),
    "overload": Program("void g(int*);\nvoid g(float*);\nvoid f() {\n  g(1, 2);\n}\n", "no-matching-call", 4),
    "conversion": Program("void f(float x) {\n  int* p = x;\n}\n", "conversion", 2),
    "twice": Program("int g() { return 1; }\nint g() { return 2; }\n", "redefinition", 2),
    "syntax": Program("int f() {\n  return (1 + );\n}\n", "syntax", 2),
    "own-header": Program(
        '#include "a.cuh"\n', "undeclared", 2, file="src/a.cuh", headers={"a.cuh": "\nint f() { return deep; }\n"}
    ),
    "template": Program(
        "#include <algorithm>\nstruct S {};\nconst S& f(const S& a) {\n  return std::max(a, a);\n}\n", "no-operator", 4
    ),
    "link": Program("int gone(int);\nint main() { return gone(1); }\n", "undefined-symbol", None, "link", flags=""),
    "library": Program("int main() {}\n", "missing-library", None, "link", None, "-lnowhere"),
    "flag": Program("", "unknown-flag", None, "toolchain", None, "-c --no-such-flag"),
    "source": Program("", "missing-source", None, "compile", None, "-c src/absent.cu"),
    "host-call": Program(
        HIP + "int h();\n__global__ void k(int* x) {\n  *x = h();\n}\n", "host-call-in-device-code", 6, only=("cuda",)
    ),
    "shared": Program(
        SHARED,
        "shared-memory",
        None,
        file=None,
        only=("cuda",),
    ),
    "lds": Program(HIP + SHARED, "shared-memory", 4, only=("rocm",)),
    "device-link": Program(
        HIP + "__device__ int away();\n__global__ void k(int* x) { *x = away(); }\nint main() {}\n",
        "undefined-symbol",
        None,
        "link",
        file=None,
        flags="",
        only=GPU,
    ),
    "ptx": Program(
        '__global__ void k() {\n  asm volatile("cp.async.commit_group;");\n}\n',
        "arch-feature",
        None,
        flags="-c -arch=sm_75",
        only=("cuda",),
    ),
    "sm": Program("", "unsupported-arch", None, "toolchain", None, "-c -arch=sm_20", ("cuda",)),
    "gfx": Program("", "unsupported-arch", None, "toolchain", None, "-c --offload-arch=gfx999", ("rocm",)),
    "builtin": Program(
        HIP + "__global__ void k(int* x) {\n  *x = __builtin_amdgcn_permlane64(*x);\n}\n",
        "arch-feature",
        5,
        only=("rocm",),
    ),
    "inline-ptx": Program(
        HIP + '__global__ void k(float* x) {\n  asm("ex2.approx.f32 %0, %0;" : "=f"(*x));\n}\n',
        "inline-ptx",
        5,
        only=("rocm",),
    ),
}


def family(toolchain):
    return toolchain.rstrip("0123456789.")


def recorded(toolchain):
    parts = (LOGS / f"{toolchain}.log").read_text(encoding="utf-8").split("##### ")[1:]
    return dict(part.split("\n", 1) for part in parts)


def record(toolchain, image=None):
    with tempfile.TemporaryDirectory() as folder:
        script = []
        for name, program in PROGRAMS.items():
            if family(toolchain) in program.only:
                sources = Path(folder, name, "src")
                sources.mkdir(parents=True)
                for file, text in {"k.cu": program.source, **program.headers}.items():
                    (sources / file).write_text(text)
                command = f"{COMPILERS[family(toolchain)]} $PWD/src/k.cu {program.flags}"
                script.append(f"echo '##### {name}'; cd {folder}/{name}; {command} 2>&1")
        docker = ["docker", "run", "--rm", "--network=none", f"-v{folder}:{folder}", image] if image else []
        log = subprocess.run([*docker, "sh", "-c", "\n".join(script)], stdout=subprocess.PIPE, text=True, check=False)
        (LOGS / f"{toolchain}.log").write_text(log.stdout.replace(folder, "/tmp/scratch"), encoding="utf-8")


if __name__ == "__main__":
    record(*sys.argv[1:])
