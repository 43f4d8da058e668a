"""Finds the symbols that nothing will provide when a library is loaded.

The linker lets a shared library leave symbols undefined, so a kernel that is missing from the list of sources shows
only at import. The check takes the symbols that the build doesn't define, and removes those that the environment has.
A remaining symbol is `unchecked` if it could come from a library that the audit couldn't load. Otherwise it is `wrong`.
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
    """Judge one library's symbols.

    `provided` has globs of the symbols that the loading program defines. `environment` is None if no probe ran.
    """
    yield from _check_unlinked_providers(library, build)

    dependencies = linking.outside_libraries(library, build)
    symbols = _symbols_to_look_up(library, build, provided, environment)
    # Remove the symbols that are known to exist. `unsearched_libraries` are the dependencies whose symbols we haven't
    # seen, and `missing_libraries` are those of them that the environment should have had.
    if environment:
        unsearched_libraries = [name for name in dependencies if name not in environment.libraries]
        # The driver is absent wherever there is no GPU, and it loads no other library, so it doesn't count.
        missing_libraries = [name for name in unsearched_libraries if not DRIVER_LIBRARY.match(name)]
        # Versioned symbols can be checked only if every dependency was loaded. An executable is skipped, because it
        # has its own library search path, which the probe's Python doesn't use.
        if not missing_libraries and not library.executable:
            symbols += linking.versioned_symbols(library, build)
        available = environment.symbols_with(dependencies)
        symbols = [symbol for symbol in symbols if symbol not in available]
    else:
        unsearched_libraries = dependencies
        missing_libraries = []
        symbols = [symbol for symbol in symbols if not is_in_c_library(symbol)]

    # A missing library might have loaded further libraries, so the real process may have more symbols than the probe's.
    saw_whole_process = environment is not None and not missing_libraries
    missing_symbols = []
    undecided_symbols = []
    for symbol in symbols:
        may_be_in_unsearched = any(may_export(name, symbol) for name in unsearched_libraries)
        may_be_in_process = not saw_whole_process and may_be_loaded_already(symbol)
        if may_be_in_unsearched or may_be_in_process:
            undecided_symbols.append(symbol)
        else:
            missing_symbols.append(symbol)

    if missing_symbols:
        yield _missing_symbols(library, missing_symbols)
    if undecided_symbols:
        yield _undecided_symbols(library, undecided_symbols, unsearched_libraries, was_probed=environment is not None)
    elif missing_libraries:
        message = f"it needs {some(missing_libraries, _MOST_NAMES_SHOWN)}, which the audit could not load"
        yield finding(library.path, UNCHECKED, "missing-library", message, "the wheel must hold it, or depend on it")


def _symbols_to_look_up(
    library: Library, build: Sequence[Library], provided: Sequence[str], environment: LoaderEnvironment | None
) -> list[str]:
    """List the symbols without a version that must come from the environment."""
    python_tag = _PYTHON_TAG.search(library.name)
    python_matches = environment is not None and (python_tag is None or python_tag[1] == environment.python)
    symbols = []
    for symbol in linking.unresolved_symbols(library, build):
        if any(fnmatchcase(symbol, glob) for glob in provided):
            continue
        # Python's symbols differ by version, so a Python 3.12 can't check those of a module for 3.11. Skip them.
        if PYTHON_SYMBOL.match(symbol) and not python_matches:
            continue
        symbols.append(symbol)
    return symbols


def _missing_symbols(library: Library, symbols: Sequence[str]) -> Finding:
    names = [_readable(symbol) for symbol in symbols]
    message = f"nothing provides {some(names, _MOST_NAMES_SHOWN)}"
    return finding(library.path, WRONG, "undefined-symbol", message, _advice(symbols))


def _advice(missing_symbols: Sequence[str]) -> str:
    """Name the likeliest reason that these symbols are missing."""
    if any(symbol.startswith("__cudaRegisterLinkedBinary") for symbol in missing_symbols):
        return "code compiled with -rdc=true needs a device link (nvcc -dlink)"
    if any(TORCH_SYMBOL.match(symbol) for symbol in missing_symbols):
        return "build against the torch that will load it, with the same _GLIBCXX_USE_CXX11_ABI"
    if all("@" in symbol for symbol in missing_symbols):  # versioned, as in `memcpy@GLIBC_2.14`
        return "it was linked with a newer library than this environment has"
    return "is its source in this backend's list and outside any guard, and is its library linked?"


def _undecided_symbols(
    library: Library, symbols: Collection[str], unsearched_libraries: Sequence[str], *, was_probed: bool
) -> Finding:
    """Report symbols that one of the `unsearched_libraries` may define."""
    possible_providers = []
    for name in unsearched_libraries:
        if any(may_export(name, symbol) for symbol in symbols):
            possible_providers.append(name)
    provider_names = some(possible_providers, _MOST_NAMES_SHOWN) or "what provides them"
    reason = "could not load" if was_probed else "did not have"
    example = qualified_name(min(symbols))
    message = (
        f"{len(symbols)} of its symbols, such as {example}, were not looked up: the audit {reason} {provider_names}"
    )
    return finding(library.path, UNCHECKED, "undefined-symbol", message)


def _check_unlinked_providers(library: Library, build: Sequence[Library]) -> Iterator[Finding]:
    """Report a symbol that the build defines only in a library which is not loaded along with this one.

    For example, `_C.so` calls `gemm` from the wheel's `libkernels.so`, but wasn't linked with it. That is `unchecked`
    rather than `wrong`, because the package's Python code may load `libkernels.so` first.
    """
    symbols = linking.unversioned_imports(library)
    providers = [other for other in build if not other.is_module and not symbols.isdisjoint(other.exports)]
    if not providers:
        return

    # A provider is loaded too if this library links it, or if a library that links this one does.
    library_and_users = [library] + [other for other in build if linking.links(other, library, build)]
    unlinked = []
    for provider in providers:
        if provider in library_and_users or any(linking.links(user, provider, build) for user in library_and_users):
            symbols -= provider.exports
        else:
            unlinked.append(provider)

    for provider in unlinked:
        used_symbols = [symbol for symbol in symbols & provider.exports if not may_be_loaded_already(symbol)]
        if used_symbols:
            message = f"it takes {_readable(min(used_symbols))} from {provider.name}, and is not linked with it"
            advice = "link it, or load that library first with RTLD_GLOBAL"
            yield finding(library.path, UNCHECKED, "undefined-symbol", message, advice)
            return  # one finding for each library is enough


def _readable(symbol: str) -> str:
    """Show a symbol as `ops::gemm (_ZN3ops4gemmEi)`."""
    name = qualified_name(symbol)
    if name == symbol:
        return symbol
    return f"{name} ({symbol})"
