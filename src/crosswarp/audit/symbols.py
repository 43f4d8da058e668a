"""Finds the symbols that nothing will provide when a library is loaded.

The linker lets a shared library leave symbols undefined, so a kernel that is missing from the list of sources shows
only at import. The check takes the symbols that the build doesn't define, and strikes off those that the environment
has. Of the rest, one that a library which the audit has not seen could define is `unchecked`. The others are `wrong`.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase

from crosswarp.audit import linking
from crosswarp.audit.environment import LoaderEnvironment
from crosswarp.audit.known_libraries import (
    DRIVER_LIBRARY,
    PYTHON_SYMBOL,
    TORCH_SYMBOL,
    is_in_c_library,
    may_be_loaded_already,
    may_export,
)
from crosswarp.audit.mangling import qualified_name
from crosswarp.audit.model import Library
from crosswarp.audit.verdicts import UNCHECKED, WRONG, finding
from crosswarp.findings import Finding
from crosswarp.words import some

# The Python version in a module's name, such as `_C.cpython-311-x86_64-linux-gnu.so`.
_PYTHON_TAG = re.compile(r"\.cpython-(\d+)")
_MOST_NAMES_SHOWN = 5


def check_symbols(
    library: Library, build: Sequence[Library], provided: Sequence[str], environment: LoaderEnvironment | None
) -> Iterator[Finding]:
    """Judge one library's symbols. `provided` has globs of those that the program which loads it defines."""
    yield from _check_unlinked_providers(library, build)

    outside = linking.outside_libraries(library, build)
    symbols = _symbols_to_look_up(library, build, provided, environment)
    if environment:
        unseen = [name for name in outside if name not in environment.libraries]
        # The driver is absent wherever there is no GPU, and it brings no other library along.
        absent = [name for name in unseen if not DRIVER_LIBRARY.match(name)]
        # An executable has a search path of its own, where the probe's Python would not look.
        if not absent and not library.executable:
            symbols += linking.versioned_symbols(library, build)
        available = environment.symbols_with(outside)
        symbols = [symbol for symbol in symbols if symbol not in available]
    else:
        unseen = outside
        absent = []
        symbols = [symbol for symbol in symbols if not is_in_c_library(symbol)]

    # A library that was not loaded may bring others along.
    saw_whole_process = environment is not None and not absent
    missing = []
    undecided = []
    for symbol in symbols:
        may_be_unseen = any(may_export(name, symbol) for name in unseen)
        if may_be_unseen or (not saw_whole_process and may_be_loaded_already(symbol)):
            undecided.append(symbol)
        else:
            missing.append(symbol)

    if missing:
        yield _missing_symbols(library, missing)
    if undecided:
        yield _undecided_symbols(library, undecided, unseen, was_probed=environment is not None)
    elif absent:
        message = f"it needs {some(absent, _MOST_NAMES_SHOWN)}, which the audit could not load"
        yield finding(library.path, UNCHECKED, "missing-library", message, "the wheel must hold it, or depend on it")


def _symbols_to_look_up(
    library: Library, build: Sequence[Library], provided: Sequence[str], environment: LoaderEnvironment | None
) -> list[str]:
    """List the symbols without a version that must come from the environment."""
    tag = _PYTHON_TAG.search(library.name)
    has_its_python = environment is not None and (tag is None or tag[1] == environment.python)
    symbols = []
    for symbol in linking.unresolved_symbols(library, build):
        if any(fnmatchcase(symbol, glob) for glob in provided):
            continue
        # The compiler has checked Python's symbols against the headers of the version that the library is for.
        if PYTHON_SYMBOL.match(symbol) and not has_its_python:
            continue
        symbols.append(symbol)
    return symbols


def _missing_symbols(library: Library, symbols: Sequence[str]) -> Finding:
    names = [_readable(symbol) for symbol in symbols]
    message = f"nothing provides {some(names, _MOST_NAMES_SHOWN)}"
    return finding(library.path, WRONG, "undefined-symbol", message, _advice(symbols))


def _advice(missing: Sequence[str]) -> str:
    """Name the likeliest reason that these symbols are missing."""
    if any(symbol.startswith("__cudaRegisterLinkedBinary") for symbol in missing):
        return "code compiled with -rdc=true needs a device link (nvcc -dlink)"
    if any(TORCH_SYMBOL.match(symbol) for symbol in missing):
        return "build against the torch that will load it, with the same _GLIBCXX_USE_CXX11_ABI"
    if all("@" in symbol for symbol in missing):
        return "it was linked with a newer library than this environment has"
    return "is its source in this backend's list and outside any guard, and is its library linked?"


def _undecided_symbols(
    library: Library, symbols: Collection[str], unseen: Sequence[str], *, was_probed: bool
) -> Finding:
    """Report symbols that one of the `unseen` libraries may define."""
    sources = []
    for name in unseen:
        if any(may_export(name, symbol) for symbol in symbols):
            sources.append(name)
    lacking = some(sources, _MOST_NAMES_SHOWN) or "what provides them"
    reason = "could not load" if was_probed else "did not have"
    example = qualified_name(min(symbols))
    message = f"{len(symbols)} of its symbols, such as {example}, were not looked up: the audit {reason} {lacking}"
    return finding(library.path, UNCHECKED, "undefined-symbol", message)


def _check_unlinked_providers(library: Library, build: Sequence[Library]) -> Iterator[Finding]:
    """Report a symbol that the build defines only in a library which is not loaded along with this one."""
    symbols = linking.unversioned_imports(library)
    providers = [other for other in build if not other.is_module and not symbols.isdisjoint(other.exports)]
    if not providers:
        return

    # Whatever loads this library loads its own other dependencies too.
    loaders = [library] + [other for other in build if linking.links(other, library, build)]
    unlinked = []
    for provider in providers:
        if provider in loaders or any(linking.links(loader, provider, build) for loader in loaders):
            symbols -= provider.exports
        else:
            unlinked.append(provider)

    for provider in unlinked:
        taken = [symbol for symbol in symbols & provider.exports if not may_be_loaded_already(symbol)]
        if taken:
            message = f"it takes {_readable(min(taken))} from {provider.name}, and is not linked with it"
            advice = "link it, or load that library first with RTLD_GLOBAL"
            yield finding(library.path, UNCHECKED, "undefined-symbol", message, advice)
            return


def _readable(symbol: str) -> str:
    """Show a symbol as `ops::gemm (_ZN3ops4gemmEi)`."""
    name = qualified_name(symbol)
    if name == symbol:
        return symbol
    return f"{name} ({symbol})"
