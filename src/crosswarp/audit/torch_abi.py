"""Was a library built for the torch that will load it?"""

import re
from collections.abc import Iterator

from crosswarp.audit.compatibility import backend_of
from crosswarp.audit.environment import Torch
from crosswarp.audit.libraries import Library
from crosswarp.audit.mangling import has_old_string
from crosswarp.audit.symbols import TORCH_LIBRARY, TORCH_SYMBOL
from crosswarp.audit.verdicts import UNCHECKED, WRONG, finding
from crosswarp.backends import CUDA, ROCM, Backend
from crosswarp.findings import Finding

# auditwheel puts a hash in the name of a library that it copies into a wheel.
_RUNTIMES = {
    CUDA: re.compile(r"libcudart(?:[-.]\w+)?\.so\.(\d+)"),
    ROCM: re.compile(r"libamdhip64(?:[-.]\w+)?\.so\.(\d+)"),
}


def uses_torch(library: Library) -> bool:
    return any(map(TORCH_LIBRARY.match, library.needed)) or any(map(TORCH_SYMBOL.match, library.imports))


def cxx11_abi(library: Library) -> bool | None:
    """Which std::string it passes to torch; None if it passes none, as through the stable C interface."""
    symbols = [name for name in library.imports if TORCH_SYMBOL.match(name) and name.startswith("_Z")]
    if any("cxx11" in name for name in symbols):
        return True
    return False if any(map(has_old_string, symbols)) else None


def check_torch(library: Library, torch: Torch | None) -> Iterator[Finding]:
    if torch is None:
        message = "it uses torch, and there was none to compare its C++ ABI and toolkit with"
        yield finding(library.path, UNCHECKED, "torch-abi", message)
        return
    abi = cxx11_abi(library)
    if abi is not None and abi != torch.cxx11_abi:
        message = f"built with _GLIBCXX_USE_CXX11_ABI={abi:d}, and torch {torch.version} with {torch.cxx11_abi:d}"
        advice = f"compile with -D_GLIBCXX_USE_CXX11_ABI={torch.cxx11_abi:d}"
        yield finding(library.path, WRONG, "torch-abi", message, advice)
    held = {backend_of(image) for image in library.images}
    for backend, runtime in _RUNTIMES.items():
        major = next((match[1] for name in library.needed if (match := runtime.match(name))), None)
        if major or backend in held:
            yield from _toolkit(library.path, backend, major, torch)


def _toolkit(path: str, backend: Backend, major: str | None, torch: Torch) -> Iterator[Finding]:
    theirs = torch.cuda if backend is CUDA else torch.hip
    ours = f"{backend.label} {major or ''}".strip()
    if not torch.cuda and not torch.hip:
        yield finding(path, UNCHECKED, "torch-toolkit", f"it uses {ours}, and torch {torch.version} is a CPU build")
    # A runtime that is linked in statically is the library's own, and works beside any torch of its backend.
    elif theirs is None or (major and theirs.partition(".")[0] != major):
        built_for = f"CUDA {torch.cuda}" if torch.cuda else f"ROCm {torch.hip}"
        message = f"it needs {ours}, and torch {torch.version} is built for {built_for}"
        yield finding(path, WRONG, "torch-toolkit", message, "set `torch:` on the variant, to get its toolkit's build")
