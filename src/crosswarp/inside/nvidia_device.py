"""Describes the first NVIDIA GPU that this process can use, by asking the driver's library.

usage: nvidia_device.py OUTPUT

The answer is written to OUTPUT, as JSON; it is `null` if there is no GPU. It needs only Python 3.9's standard library.
"""

from __future__ import annotations

import ctypes
import json
import sys
from pathlib import Path

_CUDA_SUCCESS = 0
_VERSION_FILE = Path("/proc/driver/nvidia/version")


def driver_version() -> str | None:
    """Read the version, such as 580.65.06, from the line "NVRM version: ... Kernel Module  580.65.06  Sun Jul 27"."""
    if not _VERSION_FILE.exists():  # WSL doesn't have this file
        return None
    first_line = _VERSION_FILE.read_text().partition("\n")[0]
    for word in first_line.split():
        if word[0].isdigit() and "." in word:
            return word
    return None


def find_device() -> dict[str, object] | None:
    """Give the fields of `Device` in runtimes/model.py, or None if there is no usable GPU."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    if driver.cuInit(0) != _CUDA_SUCCESS:
        return None
    device = ctypes.c_int()
    if driver.cuDeviceGet(ctypes.byref(device), 0) != _CUDA_SUCCESS:
        return None

    # The driver's API returns its results through pointer arguments.
    name = ctypes.create_string_buffer(256)
    driver.cuDeviceGetName(name, len(name), device)
    major = ctypes.c_int()
    minor = ctypes.c_int()
    driver.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), device)
    newest_cuda = ctypes.c_int()  # the newest CUDA that the driver supports, as 1000 * major + 10 * minor
    driver.cuDriverGetVersion(ctypes.byref(newest_cuda))
    return {
        "name": name.value.decode(),
        "arch": f"sm_{major.value}{minor.value}",
        "driver": driver_version() or str(newest_cuda.value),
        "newest_major": newest_cuda.value // 1000,
    }


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(find_device()))
