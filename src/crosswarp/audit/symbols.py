"""Symbols that nothing will provide when a library is loaded."""

import ctypes
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from crosswarp.audit.environment import LoaderEnvironment
from crosswarp.audit.libraries import Library
from crosswarp.audit.mangling import PREFIX, qualified_name
from crosswarp.audit.verdicts import UNCHECKED, WRONG, finding
from crosswarp.findings import Finding
from crosswarp.words import some

TORCH_LIBRARY = re.compile(r"lib(?:c10|torch|shm|caffe2)(?:_\w+)?\.so")
# A name's length ends it, so anything may follow a namespace: a name, an operator or a template's arguments.
TORCH_SYMBOL = re.compile(rf"{PREFIX}(?:2at|3c10|4c10d|5torch|6caffe2)|aoti_torch_")
SYSTEM_LIBRARY = re.compile(r"lib(?:c|m|dl|rt|util|pthread|gcc_s|stdc\+\+|gomp|atomic)\.so|ld-linux")
VENDOR_LIBRARIES = (
    *("cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse", "nccl", "nvrtc", "nvjitlink", "nvjpeg"),
    *("hipblas", "hipfft", "hiprand", "hiprtc", "hipsolver", "hipsparse", "rocblas", "miopen"),
)
_DRIVER = re.compile(r"libcuda\.so")
_PYTHON = re.compile(r"_?Py")
_LANGUAGE = re.compile(
    rf"{PREFIX}(?:S[tabsiod]|9__gnu_cxx|10__cxxabiv1)|_Z(?:n[wa]|d[la])|_Unwind_|__(?!cuda|hip|device)"
)

# What well-known libraries export without a version. One that is not listed may export anything.
_EXPORTS = [
    (
        TORCH_LIBRARY,
        # Its own namespaces, those that it bundles, C names (it holds a whole BLAS), and its few global C++ names.
        re.compile(
            rf"{TORCH_SYMBOL.pattern}|(?!_Z|__cuda|__hip)|_ZGV\w+_Sleef_|{PREFIX}\d+"
            r"(?:TH|Packed|pybind11|fmt|google|onnx|fbgemm|gloo|tensorpipe|libkineto|ideep|ao\d|qnnpack|cutlass|fL[BIS]"
            r"|register_conv_params|activateGPUTrace|getPyInterpreter|registerPythonTensorClass|libshm_)"
        ),
    ),
    (_DRIVER, re.compile(r"cu[A-Z]")),
    (re.compile(r"libcudart\.so"), re.compile(r"cuda[A-Z]|__cuda(?!RegisterLinkedBinary)")),
    (re.compile(r"libamdhip64\.so"), re.compile(r"(?:__)?hip[A-Z]")),
    *(
        (re.compile(rf"lib{name}\w*\.so", re.IGNORECASE), re.compile(rf"(?:{PREFIX}\d+)?(?i:{name})"))
        for name in VENDOR_LIBRARIES
    ),
    (re.compile(r"libpython3"), _PYTHON),
    (SYSTEM_LIBRARY, _LANGUAGE),
]


def unresolved(library: Library, build: Sequence[Library]) -> list[str]:
    """What the build doesn't define itself. A symbol has a version only if the linker saw its definition."""
    if library.executable:  # the linker refuses those that lack a symbol
        return []
    names = {name for name, version in library.imports.items() if version is None}
    for other in build:
        if names.isdisjoint(other.exports):
            continue
        if not other.is_module or _links(library, other, build) or _links(other, library, build):
            names -= other.exports
    return sorted(names)


def versioned(library: Library, build: Sequence[Library]) -> list[str]:
    """List, as `name@version`, what the linker found outside the build. An older environment may lack it."""
    symbols = []
    for name, version in library.imports.items():
        if version and not any(name in other.exports for other in build):
            symbols.append(f"{name}@{version}")
    return sorted(symbols)


def _names(library: Library) -> tuple[str, str | None]:
    return PurePosixPath(library.name).name, library.soname


def _needs(library: Library, build: Sequence[Library]) -> list[str]:
    """At first hand or through the build's others."""
    own = {name: other for other in build for name in _names(other)}
    needed = list(library.needed)
    for name in needed:
        if name in own:
            needed += [more for more in own[name].needed if more not in needed]
    return needed


def _links(library: Library, other: Library, build: Sequence[Library]) -> bool:
    return any(PurePosixPath(name).name in _names(other) for name in _needs(library, build))


def outside(library: Library, build: Sequence[Library]) -> list[str]:
    """The libraries that it needs, and the build doesn't hold."""
    own = {name for other in build for name in _names(other)}
    return [name for name in _needs(library, build) if name not in own]


def _may_export(library: str, symbol: str) -> bool:
    known = [symbols for names, symbols in _EXPORTS if names.match(library)]
    return not known or any(symbols.match(symbol) for symbols in known)


def _may_be_loaded_already(symbol: str) -> bool:
    """torch makes its CUDA and ROCm libraries global, so a library can get by without linking them."""
    return bool(TORCH_SYMBOL.match(symbol)) or any(
        symbols.match(symbol) for names, symbols in _EXPORTS if names is not TORCH_LIBRARY and symbols is not _PYTHON
    )


def _in_c_library(symbol: str) -> bool:
    """Every Python has loaded libdl and libm, so libraries get by without linking them. Ours stands in for it."""
    return not symbol.startswith("_Z") and hasattr(ctypes.CDLL(None), symbol)


def check_symbols(
    library: Library, build: Sequence[Library], provided: Sequence[str], environment: LoaderEnvironment | None
) -> Iterator[Finding]:
    yield from _unlinked(library, build)
    names = [name for name in unresolved(library, build) if not any(fnmatchcase(name, glob) for glob in provided)]
    unseen = outside(library, build)
    tag = re.search(r"\.cpython-(\d+)", library.name)
    if environment is None or (tag and tag[1] != environment.python):
        # The compiler has checked these against the headers of the Python that they are for.
        names = [name for name in names if not _PYTHON.match(name)]
    if environment:
        found = environment.process.union(*(environment.libraries.get(name, ()) for name in unseen))
        names = [name for name in names if name not in found]
        unseen = [name for name in unseen if name not in environment.libraries]
        # An executable has a search path of its own, where the probe's Python would not look.
        if not library.executable and all(map(_DRIVER.match, unseen)):
            names += [name for name in versioned(library, build) if name not in found]
    else:
        names = [name for name in names if not _in_c_library(name)]
    # A library that we could not load may bring others along. The driver's brings none.
    blind = environment is None or any(not _DRIVER.match(name) for name in unseen)
    unknown = {
        name
        for name in names
        if any(_may_export(other, name) for other in unseen) or (blind and _may_be_loaded_already(name))
    }
    if missing := [name for name in names if name not in unknown]:
        message = f"nothing provides {some([_readable(name) for name in missing], 5)}"
        yield finding(library.path, WRONG, "undefined-symbol", message, _advice(missing))
    if unknown:
        sources = [other for other in unseen if any(_may_export(other, name) for name in unknown)]
        reason = "could not load" if environment else "did not have"
        message = f"{len(unknown)} of its symbols, such as {qualified_name(min(unknown))}, were not looked up: "
        message += f"the audit {reason} {some(sources, 5) or 'what provides them'}"
        yield finding(library.path, UNCHECKED, "undefined-symbol", message)
    elif environment and (absent := [name for name in unseen if not _DRIVER.match(name)]):
        message = f"it needs {some(absent, 5)}, which the audit could not load"
        yield finding(library.path, UNCHECKED, "missing-library", message, "the wheel must hold it, or depend on it")


def _unlinked(library: Library, build: Sequence[Library]) -> Iterator[Finding]:
    """Report symbols that only a library of the build defines which nothing loads along with this one."""
    names = {name for name, version in library.imports.items() if version is None}
    providers = [other for other in build if not other.is_module and not names.isdisjoint(other.exports)]
    if library.executable or not providers:
        return
    loaders = [library, *(other for other in build if _links(other, library, build))]
    unlinked = []
    for other in providers:
        if other in loaders or any(_links(loader, other, build) for loader in loaders):
            names -= other.exports
        else:
            unlinked.append(other)
    for other in unlinked:
        shared = [name for name in names & other.exports if not _may_be_loaded_already(name)]
        if shared:
            message = f"it takes {_readable(min(shared))} from {other.name}, and is not linked with it"
            advice = "link it, or load that library first with RTLD_GLOBAL"
            yield finding(library.path, UNCHECKED, "undefined-symbol", message, advice)
            return


def _advice(missing: list[str]) -> str:
    if any(name.startswith("__cudaRegisterLinkedBinary") for name in missing):
        return "code compiled with -rdc=true needs a device link (nvcc -dlink)"
    if any(TORCH_SYMBOL.match(name) for name in missing):
        return "build against the torch that will load it, with the same _GLIBCXX_USE_CXX11_ABI"
    if all("@" in name for name in missing):
        return "it was linked with a newer library than this environment has"
    return "is its source in this backend's list and outside any guard, and is its library linked?"


def _readable(symbol: str) -> str:
    name = qualified_name(symbol)
    return symbol if name == symbol else f"{name} ({symbol})"
