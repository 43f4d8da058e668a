"""The builds that record.py measures: where each one's sources come from, and how crosswarp runs it."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from crosswarp.git.calls import git

REPOSITORY = Path(__file__).parents[1]
DEBIAN_SUITE = "trixie"


def output_of(command: list, folder: Path, **env: str) -> str:
    done = subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout


def copy_pgemm(root: Path, downloads: Path) -> None:
    archive = downloads / "pgemm.tar"
    archive.write_bytes(git(REPOSITORY, "archive", "HEAD:csrc"))
    with tarfile.open(archive) as tar:
        tar.extractall(root, filter="data")


def download_torchsort(root: Path, downloads: Path) -> None:
    command = [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary=torchsort", "torchsort==0.1.10"]
    if find_spec("torch"):  # pip runs setup.py, which imports torch
        command.append("--no-build-isolation")
    # With nvcc on PATH, setup.py would want a CUDA build of torch.
    output_of(command, downloads, PATH=str(Path(sys.executable).parent))
    with tarfile.open(downloads / "torchsort-0.1.10.tar.gz") as tar:
        tar.extractall(downloads, filter="data")
    shutil.move(downloads / "torchsort-0.1.10", root)


def download_from_debian(package: str, root: Path, downloads: Path) -> None:
    """Unpack a source package from this machine's Debian mirror. apt's own settings and lists stay as they are."""
    ask_mirrors = ["apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian"]
    mirrors = output_of(ask_mirrors, downloads).split()
    if not mirrors:
        sys.exit(f"{package} needs a Debian machine on which `apt-get update` has run")
    sources, lists = downloads / "sources.list", downloads / "lists"
    sources.write_text(f"deb-src {mirrors[0]} {DEBIAN_SUITE} main non-free\n")
    (lists / "partial").mkdir(parents=True)
    apt = ["apt-get", f"-oDir::Etc::SourceList={sources}", "-oDir::Etc::SourceParts=-"]
    apt += [f"-oDir::State::Lists={lists}", f"-oDir::Cache={downloads}"]
    output_of([*apt, "update"], downloads)
    output_of([*apt, "source", "--download-only", "--only-source", package], downloads)
    output_of(["dpkg-source", "--extract", next(downloads.glob("*.dsc")), root], downloads)


class Build(NamedTuple):
    get_sources: Callable[[Path, Path], None]
    command: str
    requires: list[str]
    row: dict

    def unpack(self, root: Path) -> None:
        with tempfile.TemporaryDirectory() as downloads:
            self.get_sources(root, Path(downloads))

    def run(self, root: Path, cache: Path, settings: dict) -> dict:
        """Build with these settings of `build`, and return the step's result. Its files go to `export` in `cache`."""
        # matrix.yaml is no input, so that a change of settings leaves the build's files as they were.
        inputs = sorted({path.name for path in root.iterdir()} - {"matrix.yaml", ".crosswarp"})
        matrix = {
            "requires": {"build": self.requires},
            "build": {"run": self.command, "inputs": inputs} | settings,
            "variants": [self.row | {"name": "measured"}],
        }
        (root / "matrix.yaml").write_text(json.dumps(matrix))
        command = [sys.executable, "-m", "crosswarp", "run", "--runtime=container", "--format=json"]
        command.append(f"--export={cache / 'export'}")
        variables = os.environ | {"CROSSWARP_CACHE_DIR": str(cache / "crosswarp")}
        done = subprocess.run(command, cwd=root, env=variables, capture_output=True, text=True, check=False)
        # The exit code also covers the audit, which doesn't matter here.
        for result in json.loads(done.stdout or "{}").get("results", []):
            if result["step"] == "build" and result["status"] == "passed":
                return result
        for log in root.glob(".crosswarp/results/*/build.log"):
            print(log.read_text()[-3000:], file=sys.stderr)
        sys.exit(f"the build failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")


PIP_WHEEL = 'pip wheel -v --no-deps --no-build-isolation . -w "$CROSSWARP_OUT"'
CMAKE_TOOLS = ["scikit-build-core", "cmake", "ninja"]
TORCH_TOOLS = ["setuptools>=61.0", "wheel", "torch>=1.7.1"]
# Each pass over pgemm's small kernels is mostly opening headers, which is the worst case for a tracer.
MANY_ARCHS = "sm_75 sm_80 sm_86 sm_87 sm_89 sm_90 sm_90a sm_100 sm_100a sm_101 sm_103 sm_103a sm_120 sm_120a sm_121"
TORCH_ROW = {"cuda": "12.4", "torch": "2.6", "archs": ["sm_80"]}
GPU_BURN = """
make CUDAPATH="$CUDA_HOME" COMPUTE=80
cp gpu-burn compare.ptx "$CROSSWARP_OUT"
"""
STDGPU = """
cmake -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_CUDA_ARCHITECTURES="$CUDAARCHS" \
    -DSTDGPU_BUILD_TESTS=OFF -DSTDGPU_BUILD_BENCHMARKS=OFF
cmake --build build
cp build/bin/vector "$CROSSWARP_OUT"
"""


def pgemm(**row: str | list[str]) -> Build:
    return Build(copy_pgemm, f"PGEMM_BACKEND=$CROSSWARP_BACKEND {PIP_WHEEL}", CMAKE_TOOLS, row)


BUILDS = {
    "pgemm-cuda11.8": pgemm(cuda="11.8", archs=["sm_80", "sm_90+PTX"]),
    "pgemm-cuda12.4": pgemm(cuda="12.4", archs=["sm_80", "sm_90a", "sm_90+PTX"]),
    "pgemm-rocm6.4": pgemm(rocm="6.4", archs=["gfx90a", "gfx942", "gfx1100"]),
    "pgemm-many-archs": pgemm(cuda="12.9", archs=MANY_ARCHS.split()),
    # torch's extension builder calls the compilers itself if it finds no ninja.
    "torchsort": Build(download_torchsort, PIP_WHEEL, [*TORCH_TOOLS, "ninja"], TORCH_ROW),
    "torchsort-no-ninja": Build(download_torchsort, PIP_WHEEL, TORCH_TOOLS, TORCH_ROW),
    "gpu-burn": Build(
        partial(download_from_debian, "gpu-burn=0+git20240115+ds-5"),
        GPU_BURN,
        [],
        {"cuda": "12.4", "archs": ["sm_80"]},
    ),
    "stdgpu": Build(
        partial(download_from_debian, "stdgpu=1.3.0+git20220507.32e0517-6"),
        STDGPU,
        CMAKE_TOOLS,
        {"cuda": "11.8", "archs": ["sm_80"]},  # its CMake files can't read the version of CUDA 12.4's Thrust
    ),
}
