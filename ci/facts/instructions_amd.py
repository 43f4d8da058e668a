"""Asks clang which AMD archs take each `__builtin_amdgcn_*`.

`__has_builtin` tests the same target features as a call does, and needs no arguments, so one run of the preprocessor
answers for all builtins. But the matrix products that a later chip has dropped pass that test, and then stop the code
generator, so those are compiled too.

ROCm's clang is a fork that runs ahead of upstream, so the answers say nothing about ROCm's releases, and an arch counts
as lacking a builtin only if every clang that knows both says so.
"""

import re
import subprocess
from pathlib import Path

from ci.facts import toolkits
from ci.facts.instructions_table import TableWriter, oldest_first
from crosswarp.catalog.instructions import ANY_RELEASE

_TARGET = ["--target=amdgcn-amd-amdhsa", "-nogpulib"]
_FIRST_WITH_TWO_WAVE_SIZES = "gfx1000"
_MATRIX_PRODUCT = re.compile(r"__builtin_amdgcn_(?:mfma|smfmac|wmma|swmmac)_")
_INTEGER = re.compile(r"(?:unsigned |long )*(?:int|short|char|long|bool)")


def make_table() -> TableWriter:
    asked: dict[str, set[str]] = {}
    taking: dict[str, set[str]] = {}
    all_archs: set[str] = set()
    for major in reversed(toolkits.clang_majors()):
        clang = toolkits.clang(major)
        archs = archs_of(clang)
        all_archs.update(archs)
        names = _builtin_names(clang)
        products = _product_calls(clang, [name for name in names if _MATRIX_PRODUCT.match(name)])
        for arch in archs:
            taken = builtins_taken(clang, arch, names)
            for name in taken:
                asked.setdefault(name, set()).update(archs)
                taking.setdefault(name, set())
            unsettled = {name: call for name, call in products.items() if name in taken and arch not in taking[name]}
            for name in taken - _without_instruction(clang, arch, unsettled):
                taking[name].add(arch)

    compilers = [f"clang {major}" for major in toolkits.clang_majors()]
    writer = TableWriter(compilers, {ANY_RELEASE: oldest_first(all_archs)})
    for name in taking:
        targets = [(ANY_RELEASE, arch) for arch in taking[name]]
        if targets:  # if no arch takes it, the fault may be our call's
            writer.add(name, targets, unknown=oldest_first(all_archs - asked[name]))
    return writer


def archs_of(clang: Path) -> list[str]:
    """List the chips that a clang compiles for, from gfx803 on. No supported ROCm runs on an older one."""
    listing = subprocess.run([clang, *_TARGET, "--print-supported-cpus"], capture_output=True, text=True, check=True)
    archs = oldest_first(re.findall(r"^\s*(gfx[0-9a-f]+)$", listing.stdout + listing.stderr, re.MULTILINE))
    return archs[archs.index("gfx803") :]


def builtins_taken(clang: Path, arch: str, names: list[str]) -> set[str]:
    """Tell which of these builtins an arch takes, with either size of wavefront."""
    source = ""
    for name in names:
        source += f'#if __has_builtin({name})\n"{name}"\n#endif\n'
    modes: list[list[str]] = [[]]
    if len(arch) >= len(_FIRST_WITH_TWO_WAVE_SIZES):
        modes.append(["-mwavefrontsize64"])

    taken = set()
    for mode in modes:
        command = [str(clang), *_TARGET, f"-mcpu={arch}", *mode, "-x", "c++", "-E", "-P", "-"]
        # Some chips have only the default size, and clang refuses the other.
        result = subprocess.run(command, input=source, capture_output=True, text=True, check=not mode)
        if result.returncode == 0:
            taken.update(re.findall(r'"(\w+)"', result.stdout))
    return taken


def _builtin_names(clang: Path) -> list[str]:
    # clang has no option that lists its builtins, but their names are strings in its library.
    library = min(clang.parents[1].glob("lib/libclang-cpp.so.*"))
    return sorted({name.decode() for name in re.findall(rb"__builtin_amdgcn_\w+", library.read_bytes())})


def _run(clang: Path, options: list[str], source: str) -> subprocess.CompletedProcess[str]:
    command = [str(clang), *_TARGET, "-fno-crash-diagnostics", "-ferror-limit=0", *options, "-x", "c++", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=False)


def _product_calls(clang: Path, names: list[str]) -> dict[str, str]:
    """Write a function that calls each builtin. A call with no arguments makes clang declare it, with its types."""
    source = "void f() {" + "".join(f"{name}();" for name in names) + "}"
    tree = _run(clang, ["-fsyntax-only", "-Xclang", "-ast-dump"], source).stdout
    calls = {}
    for name, rest in re.findall(r"-FunctionDecl .* (__builtin_amdgcn_\w+) '((?:.*\n.*ParmVarDecl.*)+)", tree):
        arguments = []
        for parameter in re.findall(r"ParmVarDecl [^']*'([^']*)'", rest):
            if _INTEGER.fullmatch(parameter):
                arguments.append("0")  # it may have to be a constant
            else:
                arguments.append(f"*(__typeof__({parameter})*)p")
        call = f"{name}({', '.join(arguments)})"
        calls[name] = f'extern "C" void use{name}(char* p) {{ auto r = {call}; *(decltype(r)*)p = r; }}\n'
    return calls


def _without_instruction(clang: Path, arch: str, calls: dict[str, str]) -> set[str]:
    """Find the builtins for which the code generator has no instruction. It stops at the first, and names it."""
    missing = set()
    for is_wide in (False, True):
        pending = {name: call for name, call in calls.items() if ("_w64" in name) == is_wide}
        options = [f"-mcpu={arch}", "-S", "-O1", "-o", "-"]
        if is_wide:
            options.append("-mwavefrontsize64")
        while pending:
            messages = _run(clang, options, "".join(pending.values())).stderr
            stopped_in = re.search(r"on function '@use(\w+)'", messages)
            refused_lines = {int(line) for line in re.findall(r"^<stdin>:(\d+):\d+: error", messages, re.MULTILINE)}
            if stopped_in:
                del pending[stopped_in[1]]
                if "Cannot select" in messages:
                    missing.add(stopped_in[1])
            elif refused_lines:  # our arguments don't fit, which says nothing about the arch
                pending = {name: pending[name] for line, name in enumerate(pending, 1) if line not in refused_lines}
            else:
                break
    return missing
