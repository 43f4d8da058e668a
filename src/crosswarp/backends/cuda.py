"""NVIDIA's GPUs, compiled for by nvcc."""

import os
import re
from collections.abc import Sequence
from typing import Any

from crosswarp.backends.device_code import Fit, Format, Image
from crosswarp.backends.model import DOCKERFILES, Arch, Backend, Compiler, Layer, SourceSigns, Toolchain
from crosswarp.backends.tables import tables
from crosswarp.inside import SCRIPTS
from crosswarp.versions import Range, Version

# conda-forge has nvcc from CUDA 12 on. Debian packages this one older release.
_DEBIAN_RELEASE = (11, 8)
# An arch in lower case: `sm_90`, `sm90a`, `9.0` or `12.0+ptx`.
_ARCH = re.compile(r"(?:sm_?)?(?P<major>[0-9]{1,2})\.?(?P<minor>[0-9])(?P<suffix>[af]?)(?P<ptx>\+ptx)?")
# These chips share no SASS with the others of their major version.
_TEGRA = {32, 53, 62, 72, 87, 101}
# For each suffix of a wanted target, the suffixes of code that has all its instructions.
_SUFFIXES_THAT_SERVE = {"": ("", "a", "f"), "f": ("a", "f"), "a": ("a",)}


class Cuda(Backend):
    """The backend of rows with `cuda`. `Backend` says what each member is for."""

    name = "cuda"
    label = "CUDA"
    compiler = Compiler(
        name="nvcc",
        home_variable="CUDA_HOME",
        usual_home="/usr/local/cuda",
        header="include/cuda_runtime.h",
        version_pattern=r", V([0-9]+(?:\.[0-9]+)+)",  # as in "release 12.4, V12.4.131"
        has_known_passes=True,
        other_home_variables=("CUDA_PATH",),
        command_variables=("CUDAHOSTCXX",),
        cmake_language="CUDA",
        launcher_variable="PYTORCH_NVCC",
    )
    signs = SourceSigns(
        suffixes=(".cu", ".cuh"),
        header_pattern=r"cuda|cublas|(ATen|c10)/cuda/",
        script_pattern=r"(?i:cuda|nvcc|\.cu\b)",
        words=("cuda", "cublas", "nvidia", "nvcc"),
        cmake_values=("CUDA", "NVIDIA"),
        macros=("USE_CUDA",),
    )

    # Versions

    usual_support = ">=11.8"

    def newest_gcc(self, version: Version) -> int:
        for releases, gcc in self.table["newest-gcc"].items():
            if version in Range.parse(releases):
                return int(gcc)
        raise AssertionError(f"toolchains.toml has no newest gcc for CUDA {version}")

    def default_gcc(self, version: Version | None) -> int:
        assert version
        return min(super().default_gcc(version), self.newest_gcc(version))

    # Archs

    arch_prefix = "sm_"
    usual_archs = ("sm_75+",)
    arch_variables = ("TORCH_CUDA_ARCH_LIST", "CUDAARCHS")

    def parse_arch(self, text: str) -> Arch | None:
        match = _ARCH.fullmatch(text)
        if not match:
            return None
        return Arch(f"sm_{match['major']}{match['minor']}{match['suffix']}", ptx=bool(match["ptx"]))

    def arch_number(self, arch: Arch) -> int:
        return int(arch.name.removeprefix("sm_").rstrip("af"))

    def arch_suffix(self, arch: Arch) -> str:
        return arch.name.removeprefix("sm_").lstrip("0123456789")

    def variables(self, archs: Sequence[Arch]) -> dict[str, str]:
        for_torch = []
        for_cmake = []
        for arch in archs:
            major, minor = divmod(arch.number, 10)
            if arch.ptx:
                for_torch.append(f"{major}.{minor}{arch.suffix}+PTX")
                for_cmake.append(f"{arch.number}{arch.suffix}")
            else:
                for_torch.append(f"{major}.{minor}{arch.suffix}")
                for_cmake.append(f"{arch.number}{arch.suffix}-real")
        return {"FORCE_CUDA": "1", "TORCH_CUDA_ARCH_LIST": ";".join(for_torch), "CUDAARCHS": ";".join(for_cmake)}

    # Device code

    code_formats = (Format.SASS, Format.PTX, Format.LTO)
    # auditwheel puts a hash in the name of a library that it copies into a wheel.
    runtime_library = r"libcudart(?:[-.]\w+)?\.so\.(\d+)"

    def fit(self, image: Image, chip: Arch) -> Fit:
        built = Arch(image.arch)
        if image.format is Format.LTO or built.suffix not in _SUFFIXES_THAT_SERVE[chip.suffix]:
            return Fit.NONE
        if built.number != chip.number and not _runs_on_later_chip(image, chip):
            return Fit.NONE
        if image.format is Format.PTX:
            return Fit.JIT
        if built.number < chip.number or image.compiled_as:
            return Fit.COMPATIBLE
        return Fit.NATIVE

    def runs_on(self, archs: Sequence[Arch], chip: Arch) -> bool:
        images = []
        for arch in archs:
            images.append(Image(Format.SASS, arch.name))
            if arch.ptx:
                images.append(Image(Format.PTX, arch.name))
        return self.best_fit(images, chip) is not Fit.NONE

    # Devices

    vendor = "NVIDIA"
    device_nodes = ("/dev/nvidiactl", "/dev/dxg")  # the second is WSL's
    device_variables = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
    device_probe = SCRIPTS / "nvidia_device.py"

    def container_devices(self) -> dict[str, Any]:
        from docker.types import DeviceRequest

        capabilities = [["gpu", "compute", "utility"]]
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        if visible is None:
            request = DeviceRequest(count=-1, capabilities=capabilities)
        else:
            request = DeviceRequest(device_ids=visible.split(","), capabilities=capabilities)
        return {"device_requests": [request]}

    # Environments

    # inside/conda_install.py makes this folder, with the layout of NVIDIA's own installer.
    conda_home = "home"
    conda_libraries = "home/lib64"

    def has_recipe(self, version: Version | None) -> bool:
        return version == _DEBIAN_RELEASE or self.is_in_conda(version)

    def image_layers(self, toolchain: Toolchain) -> list[Layer]:
        if toolchain.version == _DEBIAN_RELEASE:
            return [Layer(DOCKERFILES / "cuda11.Dockerfile")]
        return [Layer(DOCKERFILES / "cuda.Dockerfile", {"SPECS": " ".join(self.conda_packages(toolchain))})]

    def example_image(self, version: Version | None) -> str:
        return f"nvidia/cuda:{version}.Z-devel-ubuntu22.04"

    def is_in_conda(self, version: Version | None) -> bool:
        return version is not None and version.major >= 12

    def conda_packages(self, toolchain: Toolchain) -> tuple[str, ...]:
        packages = [f"cuda-version={toolchain.version}"]
        packages += ["cuda-nvcc-impl", "cuda-cudart-dev", "cuda-driver-dev", "libcublas-dev"]
        if toolchain.with_torch:  # torch's CUDA headers include these
            packages += ["libcusparse-dev", "libcusolver-dev", "libcurand-dev"]
        packages += toolchain.packages
        return tuple(dict.fromkeys(packages))

    # torch

    torch_attribute = "cuda"

    def torch_index(self, torch: Version, toolkit: Version) -> str | None:
        if toolkit == _cuda_of_plain_torch(torch):
            return None
        return f"cu{toolkit.major}{toolkit.minor}"


def _runs_on_later_chip(image: Image, chip: Arch) -> bool:
    """Tell whether code for one chip runs on another: plain PTX on any later one, the rest within a major version."""
    built = Arch(image.arch)
    if built.number > chip.number or built.suffix == "a":
        return False
    if image.format is Format.PTX and not built.suffix:
        return True
    same_major = built.number // 10 == chip.number // 10
    return same_major and built.number not in _TEGRA and chip.number not in _TEGRA


def _cuda_of_plain_torch(torch: Version) -> Version | None:
    """Give the CUDA version of the build that a plain `pip install torch` takes."""
    rows = tables()["torch"]
    # A torch that is newer than the table is taken to be like its newest.
    newest = max(Version.parse(release) for release in rows)
    row = rows.get(str(min(torch.release, newest)))
    if not row:
        return None
    return Version.parse(row["plain"])
