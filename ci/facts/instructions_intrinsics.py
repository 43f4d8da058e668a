"""Asks each release's nvcc which archs take each of CUDA's device functions.

The functions are found in the release's own headers, and each overload gets a kernel that calls it. A call can fail in
the front end, where a header hides the function from an arch, or later in ptxas. An arch takes a name if it takes any
overload, because `lint` doesn't know the types of arguments.

Only the names that the oldest and the newest arch of some release disagree on are asked about for every arch.
"""

import re
import subprocess
import sys
import tempfile
from bisect import bisect_right
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ci.facts import instructions_ptx, toolkits
from ci.facts.instructions_table import TableWriter
from crosswarp.backends import Arch
from crosswarp.catalog.instructions import HIDDEN, ReleaseAndArch

PROLOGUE = """\
#include <cuda_fp16.h>
#include <cuda_bf16.h>
#include <mma.h>
template <class T> __device__ T& load(char* p) { return *(T*)p; }
template <class T> __device__ void store(char* p, T value) { *(T*)p = value; }
"""
"""What a file of calls starts with."""

# These can't be found by their declarations, since they are templates or types, or are named like host functions.
_WRITTEN_CALLS = {
    "cudaGridDependencySynchronize": "cudaGridDependencySynchronize()",
    "cudaTriggerProgrammaticLaunchCompletion": "cudaTriggerProgrammaticLaunchCompletion()",
    "wmma::fragment": "nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> f; store(p, sizeof f)",
    "wmma::precision::tf32": "store(p, (nvcuda::wmma::precision::tf32*)p)",
}
_ATTRIBUTE = re.compile(r"__attribute__\(\((?!device\))(?:[^()]|\([^()]*(?:\([^()]*\)[^()]*)*\))*\)\)")
_DECLARATION = re.compile(
    r"__attribute__\(\(device\)\)(?P<result>[\w\s*]*?)\b(?P<name>__\w+|atomic\w+|h2?[a-z]+\d*(?:_approx)?)"
    r"\s*\((?P<parameters>[^(){};]*)\)\s*[;{]"
)
_INTERNAL = re.compile(r"_internal|_impl|^__nv|simpl_|^__[a-z]+Atomic")
_TYPE_WORDS = {"char", "short", "int", "long", "unsigned", "float", "double", "const"}
_FRONT_END_ERROR = re.compile(r"^calls\.cu\((\d+)\): error", re.MULTILINE)
_PTX_ERROR = re.compile(r"line (\d+); error")


class Call(NamedTuple):
    """A use of one overload, as the body of a kernel with the parameter `char* p`."""

    name: str
    code: str


class Verdicts(NamedTuple):
    """The names of which at least one call gets through the front end, and through ptxas too."""

    declared: set[str]
    taken: set[str]


def make_table() -> TableWriter:
    archs = {release: instructions_ptx.archs_of(release) for release in toolkits.nvcc_releases()}
    varying = set()
    for release in archs:
        print(f"screening with nvcc {release}", file=sys.stderr)
        oldest, *_, newest = _chips(release)
        varying |= ask(release, oldest, calls(release)).taken ^ ask(release, newest, calls(release)).taken

    taking: dict[str, set[ReleaseAndArch]] = {name: set() for name in varying}
    refused_late = set()
    for release in archs:
        print(f"asking nvcc {release}", file=sys.stderr)
        asked = [call for call in calls(release) if call.name in varying]
        by_chip = {chip: ask(release, chip, asked) for chip in _chips(release)}
        for arch in archs[release]:
            # A suffix only adds instructions, and no function in these headers needs one.
            verdicts = by_chip[Arch(arch).chip]
            refused_late |= verdicts.declared - verdicts.taken
            for name in verdicts.taken:
                taking[name].add((release, arch))

    writer = TableWriter([f"nvcc {toolkits.pins(release).compiler}" for release in archs], archs)
    for name, targets in taking.items():
        unknown = [release for release in archs if not _is_about_archs(name, release, targets)]
        writer.add(name, targets, group="" if name in refused_late else HIDDEN, unknown=unknown)
    return writer


def _chips(release: str) -> list[str]:
    return [arch for arch in instructions_ptx.archs_of(release) if not Arch(arch).suffix]


def _is_about_archs(name: str, release: str, taking: set[ReleaseAndArch]) -> bool:
    """Tell whether a release's refusals of a name are due to the arch. Missing names are `unavailable-name`'s."""
    if not any(call.name == name for call in calls(release)):
        return False
    if any(taking_release == release for taking_release, _ in taking):
        return True
    # CUDA 13 still declares `__shfl`, but has dropped every arch that took it.
    return not any(arch in _chips(release) for _, arch in taking)


@cache
def calls(release: str) -> list[Call]:
    """Make a call of each device function that a release declares, for its oldest or its newest arch or the host."""
    found = {Call(name, code) for name, code in _WRITTEN_CALLS.items()}
    oldest, *_, newest = _chips(release)
    for options in ([f"-arch={oldest}"], [f"-arch={newest}"], ["-Xcompiler=-U__CUDA_ARCH__"]):
        headers, messages = _run_nvcc(release, ["-E", *options], PROLOGUE)
        if headers is None:
            raise RuntimeError(f"nvcc {release} can't read its headers:\n{messages}")
        headers = re.sub(r'^#.*|"(?:[^"\\\n]|\\.)*"', "", headers, flags=re.MULTILINE)
        for declaration in _DECLARATION.finditer(_ATTRIBUTE.sub(" ", headers)):
            if not _INTERNAL.search(declaration["name"]):
                found.add(_call(declaration))
    return sorted(found)


def _call(declaration: re.Match[str]) -> Call:
    arguments: list[str] = []
    for parameter in declaration["parameters"].split(","):
        words = re.findall(r"\w+|\*", parameter.partition("=")[0])
        words = [word for word in words if word != "const"]
        if len(words) > 1 and words[-1] not in (*_TYPE_WORDS, "*"):
            words.pop()  # the parameter's name
        if words not in ([], ["void"]):
            arguments.append(f"load<{' '.join(words)}>(p + {16 * len(arguments)})")
    code = f"{declaration['name']}({', '.join(arguments)})"
    if not re.search(r"\bvoid\s*$", declaration["result"]):
        code = f"store(p, {code})"  # or the call would be optimized away
    return Call(declaration["name"], code)


def ask(release: str, arch: str, asked: list[Call]) -> Verdicts:
    """Compile some calls for an arch."""
    source = PROLOGUE
    for number, call in enumerate(asked):
        source += f'extern "C" __global__ void call{number}(char* p) {{ {call.code}; }}\n'
    # A newer nvcc has ptxas check the PTX, and deletes it if that fails. With `--version`, ptxas checks nothing.
    options = ["-ptx", f"-arch={arch}", "-Xcudafe=--error_limit=100000", "-Xptxas=--version"]
    ptx, messages = _run_nvcc(release, options, source)
    if ptx is not None:
        refused = _refused_by_ptxas(release, arch, ptx)
        taken = {call.name for number, call in enumerate(asked) if number not in refused}
        return Verdicts(declared={call.name for call in asked}, taken=taken)

    first_line = PROLOGUE.count("\n") + 1
    refused = {int(line) - first_line for line in _FRONT_END_ERROR.findall(messages)}
    if not refused or min(refused) < 0:
        raise RuntimeError(f"nvcc {release} fails for {arch}, but not at a call:\n{messages}")
    return ask(release, arch, [call for number, call in enumerate(asked) if number not in refused])


def _refused_by_ptxas(release: str, arch: str, ptx: str) -> set[int]:
    """Find the numbers of the kernels with an instruction that ptxas refuses, or a call that nothing defines."""
    undefined = set(re.findall(r"^\.extern \.func\s+(?:\([^)]*\)\s*)?(\w+)", ptx, re.MULTILINE))
    # The deliberate error keeps ptxas from generating code.
    last_kernel = ".visible .entry last() { mov.b32 undeclared, 0; }\n"
    messages = instructions_ptx.run_ptxas(release, arch, ptx + last_kernel)
    error_lines = sorted({int(line) for line in _PTX_ERROR.findall(messages)})
    if error_lines[-1:] != [ptx.count("\n") + 1]:
        raise RuntimeError(f"ptxas {release} stopped early for {arch}:\n{messages}")

    refused = set()
    line = 1
    for part in re.split(r"(?m)^(?=\.visible \.entry )", ptx):
        last_line = line + part.count("\n") - 1
        has_error = bisect_right(error_lines, last_line) > bisect_right(error_lines, line - 1)
        kernel = re.match(r"\.visible \.entry call(\d+)", part)
        if kernel and (has_error or not undefined.isdisjoint(re.findall(r"\w+", part))):
            refused.add(int(kernel[1]))
        line = last_line + 1
    return refused


def _run_nvcc(release: str, options: list[str], source: str) -> tuple[str | None, str]:
    """Return what nvcc makes of a source, or None if it fails, and its messages."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "calls.cu").write_text(source)
        command = [*toolkits.nvcc(release), "-w", *options, "calls.cu", "-o", "output"]
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if result.returncode:
            return None, result.stderr
        return Path(folder, "output").read_text(), result.stderr
