"""Asks the dynamic loader which libraries and symbols a variant's environment provides.

audit/environment.py appends a call of `answer` to this script, runs it in that environment, and reads the line that it
prints. The script loads a wheel's dependencies but never the wheel, so it needs neither a GPU nor a driver.
It needs only Python 3.9's standard library.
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
"""The prefix of the output line that has the answer, which tells it from anything that torch or a library prints."""
# Where Python packages keep their shared libraries, below an entry of sys.path.
PACKAGED_FOLDERS = ("torch/lib", "nvidia/*/lib")


def answer(request_json: str) -> None:
    """Print which of the requested symbols the process and each requested library provide."""
    request = json.loads(request_json)
    # torch is imported first, because it loads libraries that the requested libraries depend on.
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
        "process": provided_by(ctypes.CDLL(None), request["symbols"]),  # None opens the running process itself
        "libraries": libraries,
    }
    print(f"\n{MARK}{json.dumps(reply)}")


def describe_torch(toolkit_attributes: list[str]) -> dict[str, Any] | None:
    """Import torch, and give the fields of the audit's `Torch` struct. None if the import fails."""
    try:
        torch = importlib.import_module("torch")
        toolkits = {}
        for attribute in toolkit_attributes:
            version = getattr(torch.version, attribute, None)
            if version:
                toolkits[attribute] = str(version)
        cxx11_abi = bool(torch.compiled_with_cxx11_abi())
        return {"version": str(torch.__version__), "toolkits": toolkits, "cxx11_abi": cxx11_abi}
    except Exception:  # the audit then skips its torch checks, and reports that it did
        return None


def library_folders(home_variables: list[str]) -> list[Path]:
    """List the library folders of Python packages and of toolkits, which the loader doesn't search by default."""
    folders: list[Path] = []
    for entry in sys.path:
        for pattern in PACKAGED_FOLDERS:
            folders += Path(entry).absolute().glob(pattern)
    for variable in home_variables:
        if variable in os.environ:
            folders += Path(os.environ[variable]).glob("lib*")
    return folders


def load(name: str, folders: list[Path]) -> ctypes.CDLL | None:
    """Load a library through the loader's normal search, or else from one of the folders. None if that fails."""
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
    # ctypes assumes that functions return an int, which would truncate an address.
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
