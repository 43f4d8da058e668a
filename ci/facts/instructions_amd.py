"""Asks clang which AMD archs take each `__builtin_amdgcn_*`.

`__has_builtin` tests the same target features as a call does, and needs no arguments, so one run of the preprocessor
answers for all builtins. ROCm's clang is a fork that runs ahead of upstream, so the answers say nothing about ROCm's
releases, and an arch counts as lacking a builtin only if every clang that knows both says so.
"""

import re
import subprocess
from pathlib import Path

from ci.facts import toolkits
from ci.facts.instructions_table import TableWriter, oldest_first
from crosswarp.catalog.instructions import ANY_RELEASE

_TARGET = ["--target=amdgcn-amd-amdhsa", "-nogpulib"]
_FIRST_WITH_TWO_WAVE_SIZES = "gfx1000"


def make_table() -> TableWriter:
    asked: dict[str, set[str]] = {}
    taking: dict[str, set[str]] = {}
    all_archs: set[str] = set()
    for major in toolkits.clang_majors():
        clang = toolkits.clang(major)
        archs = archs_of(clang)
        all_archs.update(archs)
        for name, archs_that_take in _ask(clang, archs).items():
            asked.setdefault(name, set()).update(archs)
            taking.setdefault(name, set()).update(archs_that_take)

    compilers = [f"clang {major}" for major in toolkits.clang_majors()]
    writer = TableWriter(compilers, {ANY_RELEASE: oldest_first(all_archs)})
    for name, archs_that_take in taking.items():
        targets = [(ANY_RELEASE, arch) for arch in archs_that_take]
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


def _ask(clang: Path, archs: list[str]) -> dict[str, list[str]]:
    """Map each builtin of a clang to the archs that take it."""
    # clang has no option that lists its builtins, but their names are strings in its library.
    library = min(clang.parents[1].glob("lib/libclang-cpp.so.*"))
    names = sorted({name.decode() for name in re.findall(rb"__builtin_amdgcn_\w+", library.read_bytes())})
    taking: dict[str, list[str]] = {}
    for arch in archs:
        for name in builtins_taken(clang, arch, names):
            taking.setdefault(name, []).append(arch)
    return taking
