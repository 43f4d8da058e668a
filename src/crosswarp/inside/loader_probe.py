"""Asks the loader what an environment provides. Runs there, on Python 3.9 or later with nothing installed.

It loads a wheel's dependencies and never the wheel, so it needs neither a GPU nor a driver.
"""

from __future__ import annotations

import ctypes
import glob
import importlib
import json
import os
import sys
from typing import Any

MARK = "crosswarp-probe "


def _torch() -> dict[str, Any] | None:
    try:
        torch = importlib.import_module("torch")
        return {
            "version": str(torch.__version__),
            "cuda": torch.version.cuda,
            "hip": torch.version.hip,
            "cxx11_abi": bool(torch.compiled_with_cxx11_abi()),
        }
    except Exception:  # a torch that can't be imported leaves its checks unmade, and the audit says so
        return None


def _load(name: str) -> ctypes.CDLL | None:
    packaged = ("torch/lib", "nvidia/*/lib")
    folders = [os.path.join(glob.escape(entry), folder) for entry in sys.path for folder in packaged]  # noqa: PTH118
    folders += [f"{os.environ[home]}/lib*" for home in ("CUDA_HOME", "ROCM_PATH") if home in os.environ]
    found = [path for folder in folders for path in glob.glob(f"{folder}/{glob.escape(name)}")]  # noqa: PTH207
    for candidate in (name, *found):
        try:
            return ctypes.CDLL(candidate)
        except OSError:
            continue
    return None


def answer(request: str) -> None:
    asked = json.loads(request)
    torch = _torch() if asked["torch"] else None
    process = ctypes.CDLL(None)
    loader = ctypes.CDLL("libdl.so.2")
    loader.dlsym.restype = loader.dlvsym.restype = ctypes.c_void_p
    loaded = {name: _load(name) for name in asked["libraries"]}

    def has(library: ctypes.CDLL, symbol: str) -> bool:
        handle = ctypes.c_void_p(library._handle)
        name, _, version = symbol.encode().partition(b"@")
        if version:
            return bool(loader.dlvsym(handle, name, version))
        return bool(loader.dlsym(handle, name))

    def provided(library: ctypes.CDLL) -> list[str]:
        return [symbol for symbol in asked["symbols"] if has(library, symbol)]

    libraries = {name: provided(library) for name, library in loaded.items() if library}
    python = f"{sys.version_info.major}{sys.version_info.minor}"
    print(
        "\n"
        + MARK
        + json.dumps({"python": python, "torch": torch, "process": provided(process), "libraries": libraries})
    )
