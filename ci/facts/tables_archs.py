"""Asks the real compilers which archs, and which host compilers, each toolkit release accepts."""

import re
import subprocess
from pathlib import Path

from ci.facts import toolkits
from crosswarp.backends import ROCM, Arch

# clang has targets back to 2012. Those before this one are left out, unless tables_published.toml names them.
_OLDEST_GFX = Arch("gfx900")


def ptxas_archs(release: str) -> set[str]:
    """List the real archs among the values that ptxas allows for `--gpu-name`."""
    help_text = _output(toolkits.ptxas(release), "--help")
    section = help_text.partition("\n--gpu-name")[2].partition("Default value")[0]
    archs = set(re.findall(r"'(sm_[0-9]+[af]?)'", section))
    if not archs:
        raise LookupError(f"the ptxas of CUDA {release} lists no archs")
    return archs


def newest_gcc(release: str) -> int:
    """Read the limit above which the toolkit's headers stop with an #error."""
    header = toolkits.ptxas(release).parents[1] / "include/crt/host_config.h"
    (limit,) = re.findall(r"^#if __GNUC__ > ([0-9]+)$", header.read_text(), re.MULTILINE)
    return int(limit)


def clang_archs(major: int) -> set[str]:
    """List the AMD chips, and the generic targets for their families, that an upstream clang compiles for."""
    listing = _output(toolkits.clang(major), "--target=amdgcn-amd-amdhsa", "-nogpulib", "--print-supported-cpus")
    archs = set()
    for word in listing.split():
        arch = ROCM.parse_arch(word)
        if arch and arch.number >= _OLDEST_GFX.number:
            archs.add(arch.name)
    if not archs:
        raise LookupError(f"clang {major} lists no AMD archs")
    return archs


def _output(program: Path, *arguments: str) -> str:
    done = subprocess.run([program, *arguments], check=True, capture_output=True, text=True)
    return done.stdout + done.stderr
