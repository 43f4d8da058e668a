"""Writes one use of an instruction, an intrinsic or a builtin as a kernel, and compiles that to machine code.

The facts come from batches that stop before code generation. These kernels load their inputs and store their results,
so that the whole compiler has its say.
"""

import re
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from ci.facts import instructions_amd, instructions_intrinsics, instructions_probes, instructions_ptx, toolkits
from crosswarp.catalog.instructions import PtxForm, ReleaseAndArch

MARK = "// the use"
_BITS = {"c": 8, "h": 16, "r": 32, "d": 64}
_HIP = ["-x", "hip", "-nogpuinc", "-nogpulib", "--cuda-device-only", "-D__global__=__attribute__((global))"]
_SCALAR = re.compile(r"(?:unsigned |long |const )*(?:int|short|char|long|bool)")


class Kernel(NamedTuple):
    file_name: str
    source: str
    """The line of the use has MARK."""
    compile: Callable[[ReleaseAndArch], str | None]
    """Returns the compiler's errors, or None if it succeeds."""


def _run(command: list[str], file_name: str, source: str) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, file_name).write_text(source)
        return subprocess.run([*command, file_name], cwd=folder, capture_output=True, text=True, check=False)


def _errors(command: list[str], file_name: str, source: str) -> str | None:
    result = _run(command, file_name, source)
    return result.stderr if result.returncode else None


def _nvcc(target: ReleaseAndArch, source: str) -> str | None:
    release, arch = target
    gencode = f"-gencode=arch={arch.replace('sm', 'compute')},code={arch}"
    return _errors([*toolkits.nvcc(release), "-w", "-cubin", gencode], "use.cu", source)


@cache
def _statements_by_form() -> dict[PtxForm, list[str]]:
    statements: dict[PtxForm, list[str]] = {}
    for probe in instructions_probes.all_probes():
        statements.setdefault(PtxForm.parse(probe.name), []).append(probe.statement)
    return statements


def ptx_kernel(name: str, taking: ReleaseAndArch, lacking: ReleaseAndArch) -> Kernel:
    # A form may have several guesses at its operands, of which ptxas knows the right one.
    statements = _statements_by_form()[PtxForm.parse(name)]
    refused, _ = instructions_ptx.refusals(*taking, statements)
    statement = min(statements, key=lambda each: each in refused)

    loads = ""
    stores = ""
    for index, register in enumerate(dict.fromkeys(re.findall(r"(?<![\w.:])[pchrd]\d+\b", statement))):
        address = f"[memory+{8 * index}]"
        if register[0] == "p":
            loads += f"ld.b32 r299, {address}; setp.ne.b32 {register}, r299, 0; "
            stores += f"@{register} st.b32 {address}, 1; "
        else:
            loads += f"ld.b{_BITS[register[0]]} {register}, {address}; "
            stores += f"st.b{_BITS[register[0]]} {address}, {register}; "
    before = f"{instructions_probes.DECLARATIONS} {loads}"
    source = (
        "__global__ void use(char* p) {\n"
        f'  asm volatile("{{ .reg .b64 memory; mov.b64 memory, %0; {before}"\n'
        f'               "{statement.replace("%", "%%")};"  {MARK}\n'
        f'               "{stores} }}" :: "l"(p) : "memory");\n'
        "}\n"
    )

    def compile_for(target: ReleaseAndArch) -> str | None:
        release, arch = target
        if release in toolkits.nvcc_releases():
            return _nvcc(target, source)
        # This release has only a ptxas, which gets what an nvcc would make of the kernel.
        body = f".reg .b64 memory; ld.param.b64 memory, [p]; {before}\n{statement};\n{stores} ret;"
        module = instructions_ptx.module_header(release, arch) + f".visible .entry use(.param .b64 p) {{ {body} }}\n"
        return _errors([str(toolkits.ptxas(release)), "-w", f"-arch={arch}"], "use.ptx", module)

    return Kernel("use.cu", source, compile_for)


def intrinsic_kernel(name: str, taking: ReleaseAndArch, lacking: ReleaseAndArch) -> Kernel:
    release, arch = taking
    overloads = [call for call in instructions_intrinsics.calls(release) if call.name == name]
    # The facts promise only that some overload is taken.
    call = overloads[0]
    if len(overloads) > 1:
        call = next((each for each in overloads if instructions_intrinsics.ask(release, arch, [each]).taken), call)
    source = f"{instructions_intrinsics.PROLOGUE}__global__ void use(char* p) {{\n  {call.code};  {MARK}\n}}\n"
    return Kernel("use.cu", source, lambda target: _nvcc(target, source))


@cache
def _archs_of_clang(major: int) -> list[str]:
    return instructions_amd.archs_of(toolkits.clang(major))


def amd_kernel(name: str, taking: ReleaseAndArch, lacking: ReleaseAndArch) -> Kernel | None:
    """Write a call for the newest clang that has the builtin and both archs. None if no guess at arguments fits."""
    for major in reversed(toolkits.clang_majors()):
        clang = toolkits.clang(major)
        has_archs = {taking[1], lacking[1]} <= set(_archs_of_clang(major))
        if has_archs and instructions_amd.builtins_taken(clang, taking[1], [name]):
            break
    else:
        return None

    parse = [str(clang), *_HIP, f"--offload-arch={taking[1]}", "-fsyntax-only"]
    tree = _run([*parse, "-Xclang", "-ast-dump"], "use.hip", f"__global__ void use() {{ {name}(); }}\n").stdout
    declaration = re.search(rf"FunctionDecl .* {name} '(?P<result>[^']*)'(?P<rest>(?:.*\n.*ParmVarDecl.*)*)", tree)
    if not declaration:
        return None
    parameters = re.findall(r"ParmVarDecl [^']*'([^']*)'", declaration["rest"])
    # An integer may have to be a constant, and only some constants are allowed.
    for constant in ("0", "1", "4"):
        arguments = [constant if _SCALAR.fullmatch(each) else f"*(__typeof__({each})*)p" for each in parameters]
        call = f"{name}({', '.join(arguments)})"
        if not declaration["result"].startswith("void ("):
            call = f"auto result = {call}; *(decltype(result)*)p = result"
        source = f"__global__ void use(char* p) {{\n  {call};  {MARK}\n}}\n"
        errors = _errors(parse, "use.hip", source)
        # An error about the arch is for the benchmark to count.
        if errors is None or "target feature" in errors:
            return Kernel("use.hip", source, partial(_clang, clang, source))
    return None


def _clang(clang: Path, source: str, target: ReleaseAndArch) -> str | None:
    """Compile with the arch's usual size of wavefront, or else with the other."""
    _, arch = target
    command = [str(clang), *_HIP, f"--offload-arch={arch}", "-S", "-O2"]
    errors = _errors(command, "use.hip", source)
    if errors and _errors([*command, "-mwavefrontsize64"], "use.hip", source) is None:
        return None
    return errors
