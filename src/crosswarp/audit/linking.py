"""How the libraries of one build depend on each other, and what they need from outside it.

A symbol has a version, as in `memcpy@GLIBC_2.14`, only if the linker saw its definition. So a symbol with none may
not exist anywhere, while one with a version can only be missing from an older environment.
"""

from collections.abc import Sequence
from pathlib import PurePosixPath

from crosswarp.audit.model import Library


def unversioned_imports(library: Library) -> set[str]:
    """Give the imported symbols that have no version, and so may not exist anywhere.

    An executable has no such risk, because the linker fails if one of its symbols is undefined.
    """
    if library.executable:
        return set()
    return {name for name, version in library.imports.items() if version is None}


def unresolved_symbols(library: Library, build: Sequence[Library]) -> list[str]:
    """List the library's symbols without a version that no library of the build can provide to it."""
    symbols = unversioned_imports(library)
    for other in build:
        if symbols.isdisjoint(other.exports):
            continue
        # Python loads an extension module with RTLD_LOCAL, so only libraries linked with it can see its symbols.
        is_hidden = other.is_module and not (links(library, other, build) or links(other, library, build))
        if not is_hidden:
            symbols -= other.exports
    return sorted(symbols)


def versioned_symbols(library: Library, build: Sequence[Library]) -> list[str]:
    """List, as `name@version`, the symbols that the linker found outside the build."""
    symbols = []
    for name, version in library.imports.items():
        if version and not any(name in other.exports for other in build):
            symbols.append(f"{name}@{version}")
    return sorted(symbols)


def links(library: Library, other: Library, build: Sequence[Library]) -> bool:
    """Tell whether loading `library` loads `other` too."""
    names = (other.file_name, other.soname)
    return any(PurePosixPath(needed).name in names for needed in _all_needed(library, build))


def outside_libraries(library: Library, build: Sequence[Library]) -> list[str]:
    """List the library's dependencies that are not part of the build."""
    build_by_name = _by_name(build)
    return [name for name in _all_needed(library, build) if name not in build_by_name]


def _all_needed(library: Library, build: Sequence[Library]) -> list[str]:
    """List the library's dependencies: direct ones, and those of the build's libraries that it depends on."""
    build_by_name = _by_name(build)
    needed = list(library.needed)
    for name in needed:  # the loop also visits the names that it adds
        if name in build_by_name:
            needed += [dependency for dependency in build_by_name[name].needed if dependency not in needed]
    return needed


def _by_name(build: Sequence[Library]) -> dict[str, Library]:
    """Index the libraries by the names under which others may link them."""
    libraries = {}
    for library in build:
        libraries[library.file_name] = library
        if library.soname:
            libraries[library.soname] = library
    return libraries
