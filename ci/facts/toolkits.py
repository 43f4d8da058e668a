"""Installs the real compilers that the facts come from, each pinned to one build.

    python -m ci.facts.toolkits    installs them all, and prints where they are

Every CUDA release has a ptxas, from NVIDIA's wheels. Its nvcc comes from Debian (11.8), conda-forge (12.x) or the
wheels (13.x), and 12.3 and 12.5 have none. Each tool is installed on first use, in the user's cache. Linux x86-64 only.
"""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

from ci.facts import toolkits_pins
from ci.facts.toolkits_pins import NvccSource, Pins
from crosswarp.inside import conda_install

CACHE = platformdirs.user_cache_path("crosswarp-facts") / "toolkits"
_CLANG = {17: "17.0.6", 18: "18.1.8", 19: "19.1.7", 20: "20.1.8", 21: "21.1.8", 22: "22.1.5", 23: "23.1.3"}
_GCC = "11.4.0"  # the newest that CUDA 11.8 accepts; every later release accepts it too
_DEBIAN_NVCC = "nvidia-cuda-toolkit=11.8.89~11.8.0-5~deb12u1"
_DEBIAN_SOURCE = (
    "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian bookworm non-free"
)
_NVCC_PROFILE = """\
TOP = $(_HERE_)/..
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
"""


def cuda_releases() -> list[str]:
    """List the releases that have a ptxas here, such as `12.4`, oldest first."""
    return list(toolkits_pins.load())


def nvcc_releases() -> list[str]:
    """List the releases that have an nvcc too."""
    return [release for release in cuda_releases() if pins(release).nvcc_source]


def clang_majors() -> list[int]:
    """List the major versions of the clangs, oldest first."""
    return list(_CLANG)


def pins(release: str) -> Pins:
    return toolkits_pins.load()[release]


def ptxas(release: str) -> Path:
    """Return a release's ptxas."""
    if pins(release).nvcc_source is NvccSource.WHEELS:
        return cuda_home(release) / "bin/ptxas"
    wheel = _wheel(release, "nvidia-cuda-nvcc", pins(release).compiler)
    folder = _installed(f"ptxas-{pins(release).compiler}", lambda target: _unpack_wheels([wheel], target))
    return folder / "bin/ptxas"


def nvcc(release: str) -> list[str]:
    """Return the command that runs a release's nvcc with the pinned host compiler. It compiles, but may not link."""
    return [str(cuda_home(release) / "bin/nvcc"), "-ccbin", str(host_compiler())]


def cuda_home(release: str) -> Path:
    """Return the folder with `bin/` and `include/` of one of `nvcc_releases()`. It has the runtime and CCCL."""
    versions = pins(release)
    name = f"cuda-{versions.compiler}"
    match versions.nvcc_source:
        case NvccSource.DEBIAN:
            return _installed(name, lambda target: _install_from_debian(release, target))
        case NvccSource.CONDA:
            specs = [
                f"cuda-version={release}",
                f"cuda-nvcc-impl={versions.compiler}",
                f"cuda-cudart-dev={versions.runtime}",
                f"cuda-cccl_linux-64={versions.cccl}",
            ]
            return _installed(name, lambda target: _install_from_conda(specs, target)) / "home"
        case NvccSource.WHEELS:
            version = versions.compiler.removesuffix(".post1")  # only the nvcc wheel was uploaded again
            wheels = [*_toolkit_wheels(release), f"nvidia-nvvm=={version}", f"nvidia-cuda-crt=={version}"]
            return _installed(name, lambda target: _unpack_wheels(wheels, target))
    raise LookupError(f"no nvcc can be had for CUDA {release}")


def host_compiler() -> Path:
    """Return a g++ that every nvcc accepts."""
    specs = [f"gxx_impl_linux-64={_GCC}", "sysroot_linux-64=2.28"]
    prefix = _installed(f"gcc-{_GCC}", lambda target: _install_from_conda(specs, target))
    return prefix / "bin/x86_64-conda-linux-gnu-g++"


def clang(major: int) -> Path:
    """Return an upstream clang. It compiles for AMD GPUs with `-nogpulib -nogpuinc`, and has no HIP headers."""
    specs = [f"clang-{major}={_CLANG[major]}"]
    prefix = _installed(f"clang-{_CLANG[major]}", lambda target: _install_from_conda(specs, target))
    return prefix / f"bin/clang-{major}"


def _installed(name: str, install: Callable[[Path], None]) -> Path:
    """Return a folder of the cache, and fill it if it isn't complete. Several processes may ask at once."""
    folder = CACHE / name
    marker = CACHE / f"{name}.complete"
    if marker.exists():
        return folder
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / f"{name}.lock"):
        if not marker.exists():
            print(f"installing {name}", file=sys.stderr)
            # A conda prefix can't be moved, so it is made in place, over whatever an interrupted attempt left.
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            marker.touch()
    return folder


def _wheel(release: str, project: str, version: str) -> str:
    """Name a wheel as pip wants it. Before CUDA 13, the project's name ends in the major version."""
    major = int(release.partition(".")[0])
    if major < 13:
        project += f"-cu{major}"
    return f"{project}=={version}"


def _toolkit_wheels(release: str) -> list[str]:
    versions = pins(release)
    return [
        _wheel(release, "nvidia-cuda-nvcc", versions.compiler),
        _wheel(release, "nvidia-cuda-runtime", versions.runtime),
        _wheel(release, "nvidia-cuda-cccl", versions.cccl),
    ]


def _unpack_wheels(wheels: list[str], target: Path) -> None:
    """Merge the `nvidia/<package>/` folders of some wheels into one."""
    with tempfile.TemporaryDirectory() as folder:
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
        subprocess.run([*download, "--dest", folder, *wheels], check=True, stdout=sys.stderr)
        for wheel in sorted(Path(folder).glob("*.whl")):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(folder)
        for package in sorted(Path(folder).glob("nvidia/*/")):
            shutil.copytree(package, target, dirs_exist_ok=True, copy_function=shutil.move)
    # zipfile doesn't restore permissions.
    for program in target.glob("**/bin/*"):
        program.chmod(0o755)


def _install_from_conda(specs: list[str], target: Path) -> None:
    command = [sys.executable, "-P", conda_install.__file__, str(CACHE / "conda"), str(target), *specs]
    subprocess.run(command, check=True, stdout=sys.stderr)


def _install_from_debian(release: str, target: Path) -> None:
    """Put Debian's compiler programs beside the wheels' headers. This needs apt, but not root."""
    _unpack_wheels(_toolkit_wheels(release), target)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "lists/partial").mkdir(parents=True)
        (folder / "sources.list").write_text(_DEBIAN_SOURCE + "\n")
        # apt gets lists and a cache of its own, so that the machine's stay as they are.
        apt = ["apt-get", "-qq", "-o", "Dir::Etc::sourceparts=-", "-o", f"Dir::Etc::sourcelist={folder}/sources.list"]
        apt += ["-o", f"Dir::State::lists={folder}/lists", "-o", f"Dir::Cache={folder}"]
        subprocess.run([*apt, "update"], check=True, stdout=sys.stderr)
        subprocess.run([*apt, "download", _DEBIAN_NVCC], check=True, stdout=sys.stderr, cwd=folder)
        (package,) = folder.glob("*.deb")
        subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)
        for program in ("cudafe++", "fatbinary", "nvlink", "bin2c"):
            shutil.move(folder / "usr/bin" / program, target / "bin")
        for program in ("nvcc", "cicc", "crt"):
            shutil.move(folder / "usr/lib/nvidia-cuda-toolkit/bin" / program, target / "bin")
    # Debian's own profile names folders under /usr.
    (target / "bin/nvcc.profile").write_text(_NVCC_PROFILE)


def main() -> None:
    for release in cuda_releases():
        print(f"ptxas {release}: {ptxas(release)}")
    for release in nvcc_releases():
        print(f"nvcc {release}: {' '.join(nvcc(release))}")
    for major in clang_majors():
        print(f"clang {major}: {clang(major)}")


if __name__ == "__main__":
    main()
