"""Describes the environment that it runs in, as JSON. It needs only Python 3.9's standard library."""

from __future__ import annotations

import ctypes
import json
import os
import platform
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

TOOLKITS = {"cuda": ("nvcc", "CUDA_HOME", "/usr/local/cuda"), "rocm": ("hipcc", "ROCM_PATH", "/opt/rocm")}


def version_text(compiler: str) -> str:
    if not shutil.which(compiler):
        return ""
    done = subprocess.run([compiler, "--version"], stdout=subprocess.PIPE, text=True, errors="replace", check=False)
    return done.stdout


def toolchain(backend: str) -> dict[str, object]:
    variables = {}
    compiler = ""
    if backend in TOOLKITS:
        name, variable, usual = TOOLKITS[backend]
        on_path = shutil.which(name)
        homes = [os.environ.get(variable), on_path and str(Path(on_path).resolve().parents[1]), usual]
        # A wrapper script in /usr/local/bin has no toolkit around it.
        header = "include/cuda_runtime.h" if backend == "cuda" else "include/hip"
        for home in filter(None, homes):
            if Path(home, "bin", name).exists() and Path(home, header).exists():
                variables[variable] = home
                if not on_path or not Path(on_path).samefile(Path(home, "bin", name)):
                    variables["PATH"] = os.environ["PATH"] = f"{home}/bin:{os.environ['PATH']}"
                break
        compiler = version_text(name)
    packages = {package.metadata["Name"]: package.version for package in reversed(list(metadata.distributions()))}
    return {
        "compiler": compiler,
        "host_compiler": version_text("g++").partition("\n")[0],
        "python": platform.python_version(),
        "packages": {name: version for name, version in packages.items() if name},
        "variables": variables,
    }


def first_line(path: str) -> str:
    return Path(path).read_text().partition("\n")[0] if Path(path).exists() else ""


def nvidia_device() -> dict[str, object] | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    device, major, minor, api = (ctypes.c_int() for _ in range(4))
    name = ctypes.create_string_buffer(256)
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0):
        return None
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), device)
    driver.cuDriverGetVersion(ctypes.byref(api))
    numbers = [word for word in first_line("/proc/driver/nvidia/version").split() if word[0].isdigit() and "." in word]
    return {
        "name": name.value.decode(),
        "arch": f"sm_{major.value}{minor.value}",
        "driver": numbers[0] if numbers else str(api.value),
        "newest_major": api.value // 1000,
    }


def amd_device(root: Path = Path("/")) -> dict[str, object] | None:
    if not os.access(root / "dev/kfd", os.R_OK | os.W_OK):
        return None
    for node in sorted(root.glob("sys/class/kfd/kfd/topology/nodes/*"), key=lambda node: int(node.name)):
        try:
            facts = dict(line.split()[:2] for line in (node / "properties").read_text().splitlines())
        except PermissionError:  # a GPU that this container was not given
            continue
        target = int(facts.get("gfx_target_version", 0))
        if target and os.access(root / f"dev/dri/renderD{facts['drm_render_minor']}", os.R_OK | os.W_OK):
            arch = f"gfx{target // 10000}{target // 100 % 100:x}{target % 100:x}"
            driver = first_line(str(root / "sys/module/amdgpu/version")) or platform.release()
            return {"name": f"AMD {arch} ({int(facts['device_id']):#x})", "arch": arch, "driver": driver}
    return None


if __name__ == "__main__":
    question, backend = sys.argv[1:]
    answer = toolchain(backend) if question == "toolchain" else nvidia_device() if backend == "cuda" else amd_device()
    Path(os.environ["CROSSWARP_OUT"], "probe.json").write_text(json.dumps(answer))
