"""Times `crosswarp guards` against a loop of unifdef, as whole processes, on a tree such as PyTorch 1.13.1's.

    python benchmarks/guards.py TREE [--runs N]

unifdef takes one value for each macro, so its loop runs once for each file and configuration. It is given only the
files that name a version macro, and finding those is not timed. crosswarp reads the whole tree, and has no cache.
"""

import argparse
import itertools
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

MACROS = re.compile(
    rb"\b(?:CUDA_VERSION|CUDART_VERSION|__CUDA_ARCH__|__CUDACC_VER_MAJOR__|(?:ROCM|HIP|TORCH_HIP)_VERSION)\b"
)
SUFFIXES = {".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".hip"}
CUDAS = ["12.0", "12.1", "12.4", "12.6", "12.8", "12.9", "13.0", "13.1"]
ARCHS = [75, 80, 86, 89, 90]
SUPPORT = 'hipify: torch\nsupport: {cuda: ">=12.0", rocm: ">=6.2"}\n'


class Cost(NamedTuple):
    """What a run of one command took."""

    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


def unifdef_configurations() -> list[str]:
    """List the flags of 24 configurations: six CUDA versions in three passes, and three ROCm versions in two."""
    configurations = []
    for version in CUDAS[:6]:
        major, minor = map(int, version.split("."))
        number = major * 1000 + minor * 10
        toolkit = f"-DCUDA_VERSION={number} -DCUDART_VERSION={number} -D__CUDACC_VER_MAJOR__={major} -UUSE_ROCM"
        for arch in ("-U__CUDA_ARCH__", "-D__CUDA_ARCH__=800", "-D__CUDA_ARCH__=900"):
            configurations.append(f"{toolkit} {arch}")
    for minor in (2, 3, 4):
        toolkit = f"-DUSE_ROCM -DROCM_VERSION=60{minor}00 -DTORCH_HIP_VERSION=60{minor}"
        for device in ("-U__HIP_DEVICE_COMPILE__", "-D__HIP_DEVICE_COMPILE__"):
            configurations.append(f"{toolkit} {device}")
    return configurations


def unifdef_loop(files: list[Path]) -> str:
    """Write a script that runs unifdef on each file, in each configuration."""
    names = shlex.join(map(str, files))
    loops = [f'for f in {names}; do unifdef {flags} "$f"; done\n' for flags in unifdef_configurations()]
    return "".join(loops) + "exit 0\n"


def matrix(variants: int) -> str:
    """Write a matrix file with this many different variants."""
    rows = list(itertools.product(range(9, 16), ARCHS, CUDAS))[:variants]
    text = f"{SUPPORT}variants:\n"
    for index, (python, arch, cuda) in enumerate(rows):
        text += f"  - {{name: v{index}, cuda: {cuda}, archs: [sm_{arch}], python: '3.{python}'}}\n"
    return text


def measure(command: list[str], folder: Path) -> Cost:
    """Run a command once. Exit code 1 only means that there are findings."""
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode > 1:
        sys.exit(f"{shlex.join(command)} ended with {process.returncode}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def median_costs(commands: dict[str, list[str]], folder: Path, runs: int) -> dict[str, Cost]:
    """Run the commands in turns, so that a busy spell falls on all alike."""
    for command in commands.values():
        measure(command, folder)  # warms the page cache
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(runs):
        for name, command in commands.items():
            costs[name].append(measure(command, folder))
    medians = {}
    for name, samples in costs.items():
        columns = zip(*samples, strict=True)
        medians[name] = Cost(*map(statistics.median, columns))
    return medians


def print_costs(medians: dict[str, Cost], runs: int) -> None:
    unifdef, _, small_matrix, large_matrix, _ = medians.values()
    print(f"{f'median of {runs}':40}{'wall s':>8}{'CPU s':>8}{'MB':>6}{'unifdef / this':>16}")
    for name, cost in medians.items():
        speedup = unifdef.wall_seconds / cost.wall_seconds
        print(f"{name:40}{cost.wall_seconds:8.3f}{cost.cpu_seconds:8.3f}{cost.peak_megabytes:6.0f}{speedup:15.1f}x")
    print(f"256 variants against 24: {large_matrix.wall_seconds / small_matrix.wall_seconds:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tree", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    if not shutil.which("unifdef"):
        sys.exit("unifdef is not installed")
    with tempfile.TemporaryDirectory() as scratch:
        # As in an installed package, modules are compiled once.
        os.environ |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{scratch}/bytecode"}
        # A matrix file's folder is its project, so the matrices go in a copy of the tree.
        tree = Path(shutil.copytree(options.tree, Path(scratch, "tree"), symlinks=True))
        sources = [path for path in sorted(tree.rglob("*")) if path.suffix in SUFFIXES and path.is_file()]
        uses = {path.relative_to(tree): len(MACROS.findall(path.read_bytes())) for path in sources}
        files = [path for path, count in uses.items() if count]
        Path(scratch, "loop.sh").write_text(unifdef_loop(files))
        for size in (24, 256):
            (tree / f"{size}.yaml").write_text(matrix(size))
        guards = [sys.executable, "-m", "crosswarp", "guards"]
        flags = ["--support", "cuda>=12.0", "--support", "rocm>=6.2", "--hipify", "torch"]
        busiest = max(files, key=uses.__getitem__)
        commands = {
            "unifdef, 24 configurations": ["bash", f"{scratch}/loop.sh"],
            "guards, every supported configuration": [*guards, *flags],
            "guards, and a matrix of 24 variants": [*guards, "--matrix", "24.yaml"],
            "guards, and a matrix of 256 variants": [*guards, "--matrix", "256.yaml"],
            "guards, the file with the most guards": [*guards, *flags, str(busiest)],
        }
        medians = median_costs(commands, tree, options.runs)
    print(f"{len(sources):,} C-family files, {len(files)} name a version macro; {busiest} most often")
    print_costs(medians, options.runs)


if __name__ == "__main__":
    main()
