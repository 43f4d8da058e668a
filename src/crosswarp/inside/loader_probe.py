"""Asks the loader what an environment provides. Runs there, on Python 3.9 or later with nothing installed.

audit/environment.py appends a call of `answer` to this file, and reads the line that it prints.
It loads a wheel's dependencies and never the wheel, so it needs neither a GPU nor a driver.
"""

from __future__ import annotations

import ctypes
import importlib
import json
import os
import sys
from pathlib import Path
from typing import Any

MARK = "crosswarp-probe "
"""Starts the line with the answer."""
# Where Python packages keep their shared libraries, below an entry of sys.path.
PACKAGED_FOLDERS = ("torch/lib", "nvidia/*/lib")


def answer(request_json: str) -> None:
    """Print which of the requested symbols the process and each requested library provide."""
    request = json.loads(request_json)
    # torch comes first, since it loads libraries that the others rely on.
    torch = None
    if request["torch"]:
        torch = describe_torch(request["torch_attributes"])

    folders = library_folders(request["home_variables"])
    libraries = {}
    for name in request["libraries"]:
        library = load(name, folders)
        if library:
            libraries[name] = provided_by(library, request["symbols"])

    reply = {
        "python": f"{sys.version_info.major}{sys.version_info.minor}",
        "torch": torch,
        "process": provided_by(ctypes.CDLL(None), request["symbols"]),
        "libraries": libraries,
    }
    print(f"\n{MARK}{json.dumps(reply)}")


def describe_torch(toolkit_attributes: list[str]) -> dict[str, Any] | None:
    """Import torch, and give the fields of the audit's `Torch`."""
    try:
        torch = importlib.import_module("torch")
        toolkits = {}
        for attribute in toolkit_attributes:
            version = getattr(torch.version, attribute, None)
            if version:
                toolkits[attribute] = str(version)
        cxx11_abi = bool(torch.compiled_with_cxx11_abi())
        return {"version": str(torch.__version__), "toolkits": toolkits, "cxx11_abi": cxx11_abi}
    except Exception:  # a torch that can't be imported leaves its checks unmade, and the audit says so
        return None


def library_folders(home_variables: list[str]) -> list[Path]:
    """List the folders of Python packages and toolkits, where the loader doesn't look by itself."""
    folders: list[Path] = []
    for entry in sys.path:
        for pattern in PACKAGED_FOLDERS:
            folders += Path(entry).absolute().glob(pattern)
    for variable in home_variables:
        if variable in os.environ:
            folders += Path(os.environ[variable]).glob("lib*")
    return folders


def load(name: str, folders: list[Path]) -> ctypes.CDLL | None:
    """Load a library from where the loader finds it, or else from one of the folders. None if that fails."""
    candidates = [name] + [str(folder / name) for folder in folders]
    for candidate in candidates:
        try:
            return ctypes.CDLL(candidate)
        except OSError:
            continue
    return None


def provided_by(library: ctypes.CDLL, symbols: list[str]) -> list[str]:
    """Pick the symbols that a loaded library or its dependencies define. Each is a name, or `name@version`."""
    loader = ctypes.CDLL("libdl.so.2")
    loader.dlsym.restype = ctypes.c_void_p
    loader.dlvsym.restype = ctypes.c_void_p
    handle = ctypes.c_void_p(library._handle)

    provided = []
    for symbol in symbols:
        name, _, version = symbol.encode().partition(b"@")
        if version:
            address = loader.dlvsym(handle, name, version)
        else:
            address = loader.dlsym(handle, name)
        if address:
            provided.append(symbol)
    return provided
